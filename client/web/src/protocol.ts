/** What passes between a page and its worker. */

export interface Options {
  /** The table's name, if the daemon serves several. */
  table?: string;
  /** The URL of the store's public/ folder, if not the one that the daemon names. It must allow the page's origin. */
  hintsUrl?: string;
  /** Whether hints are kept in IndexedDB. The default is true. */
  cache?: boolean;
  /** The seconds that a call with its retries, or a silent download, may take. The default is 30. */
  timeout?: number;
  /** The seconds between looks for a new version (60). With "manual", only `refresh()` downloads. */
  refresh?: number | "when-gone" | "manual";
  /** How many queries are kept ready. The default is 8. */
  prepared?: number;
  /** The most bytes of hint that the client will hold. The default is 1 GiB. */
  maxHint?: number;
  /** The bits of a key's hash that a lookup may show, as a table with partitions needs. The default is 0. */
  allowRevealBits?: number;
  /** Public keys, in hex or PEM, one of which must have signed the version. */
  trustKeys?: string[];
  /** The bearer token. */
  token?: string;
}

/** `value` is null both for a miss and for a null. `found` tells them apart. */
export interface Lookup {
  found: boolean;
  value: Uint8Array | null;
  version: number;
}

/** The version that `refresh()` would move to, and the bytes that it would download. */
export interface RefreshCost {
  version: number;
  bytes: number;
}

export type ClientEvent =
  | { type: "download"; done: number; total: number }
  /** All that the daemon saw of one lookup. */
  | { type: "exchange"; query: Uint8Array; answer: Uint8Array }
  /** Storage or a refresh in the background failed, and the client goes on. */
  | { type: "warning"; message: string };

export type ErrorCode =
  | "options"
  | "invalid-key"
  | "unreachable"
  | "timed-out"
  | "refresh-needed"
  | "behind"
  | "untrusted"
  | "hint-too-large"
  | "reveals"
  | "overflow"
  | "refused"
  | "download"
  | "damaged"
  | "version"
  | "system";

export interface Methods {
  open(url: string, options: Options): void;
  lookUp(keys: Uint8Array[], batch: boolean): Lookup[];
  version(): number;
  refresh(): number;
  refreshCost(): RefreshCost;
  prepare(count: number): number;
}

export interface Request {
  id: number;
  method: keyof Methods;
  args: unknown[];
}

export type Reply =
  | { id: number; result: unknown }
  | { id: number; error: { code: ErrorCode; message: string } }
  | { event: ClientEvent };
