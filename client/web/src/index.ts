/** Private lookups against a Sotto daemon. All the work is done in a Web Worker, by the Rust client as wasm. */

import type { ClientEvent, ErrorCode, Lookup, Methods, Options, RefreshCost, Reply } from "./protocol.js";

export type { ClientEvent, ErrorCode, Lookup, Options, RefreshCost };

/** A composite key is an array of its parts. */
export type Key = string | Uint8Array | number | bigint | boolean | readonly (string | number | bigint | boolean)[];

/** Why a lookup failed. A key that is absent is no error, and no message holds a key. */
export class SottoError extends Error {
  override readonly name = "SottoError";

  constructor(
    readonly code: ErrorCode,
    message: string,
  ) {
    super(message);
  }
}

function encode(key: Key): Uint8Array {
  if (key instanceof Uint8Array) return key;
  const parts: readonly unknown[] = Array.isArray(key) ? key : [key];
  const isExact = (part: unknown) => ["string", "bigint", "boolean"].includes(typeof part) || Number.isSafeInteger(part);
  if (!parts.every(isExact)) throw new SottoError("invalid-key", "a key must be text, bytes or an exact whole number");
  return new TextEncoder().encode(parts.join("\t"));
}

export class Client {
  readonly #worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
  readonly #waiting = new Map<number, { resolve(result: never): void; reject(error: SottoError): void }>();
  #calls = 0;
  #ended: SottoError | undefined;

  private constructor(onEvent?: (event: ClientEvent) => void) {
    this.#worker.onmessage = ({ data }: MessageEvent<Reply>) => {
      if ("event" in data) return onEvent?.(data.event);
      const call = this.#waiting.get(data.id);
      this.#waiting.delete(data.id);
      if ("error" in data) call?.reject(new SottoError(data.error.code, data.error.message));
      else call?.resolve(data.result as never);
    };
    this.#worker.onerror = ({ message }) => this.#end(new SottoError("system", message || "the worker can't be loaded"));
  }

  /** Connects and fetches the manifest. The hint is fetched at the first lookup. */
  static async connect(url: string, options: Options & { onEvent?: (event: ClientEvent) => void } = {}): Promise<Client> {
    const { onEvent, ...plain } = options;
    const client = new Client(onEvent);
    // The worker would take a relative URL from its own script's.
    const absolute = (given: string) => new URL(given, location.href).href;
    try {
      await client.#call("open", absolute(url), plain.hintsUrl ? { ...plain, hintsUrl: absolute(plain.hintsUrl) } : plain);
      return client;
    } catch (error) {
      client.close();
      throw error;
    }
  }

  /** The key's value, or null for a miss or a null. `lookup` tells those apart. */
  async get(key: Key): Promise<Uint8Array | null> {
    return (await this.lookup(key)).value;
  }

  /** The keys' values, in order. For many keys, `batch` saves the daemon most of its work and costs upload. */
  async getMany(keys: readonly Key[], options: { batch?: boolean } = {}): Promise<(Uint8Array | null)[]> {
    return (await this.lookupMany(keys, options)).map(({ value }) => value);
  }

  async lookup(key: Key): Promise<Lookup> {
    return (await this.lookupMany([key]))[0]!;
  }

  async lookupMany(keys: readonly Key[], { batch = false }: { batch?: boolean } = {}): Promise<Lookup[]> {
    return this.#call("lookUp", keys.map(encode), batch);
  }

  async contains(key: Key): Promise<boolean> {
    return (await this.lookup(key)).found;
  }

  /** The version that the next lookup will ask for. */
  version(): Promise<number> {
    return this.#call("version");
  }

  /** Moves to the newest version, downloads what it lacks of its hint, and returns its number. */
  refresh(): Promise<number> {
    return this.#call("refresh");
  }

  refreshCost(): Promise<RefreshCost> {
    return this.#call("refreshCost");
  }

  /** Has at least `count` queries ready, and returns how many are. */
  prepare(count: number): Promise<number> {
    return this.#call("prepare", count);
  }

  /** Ends the worker. Calls that are under way fail. */
  close(): void {
    this.#end(new SottoError("options", "the client is closed"));
  }

  #end(error: SottoError): void {
    this.#ended ??= error;
    this.#worker.terminate();
    for (const call of this.#waiting.values()) call.reject(error);
    this.#waiting.clear();
  }

  #call<M extends keyof Methods>(method: M, ...args: Parameters<Methods[M]>): Promise<ReturnType<Methods[M]>> {
    return new Promise((resolve, reject) => {
      if (this.#ended) throw this.#ended;
      const id = this.#calls++;
      this.#waiting.set(id, { resolve, reject });
      this.#worker.postMessage({ id, method, args });
    });
  }
}
