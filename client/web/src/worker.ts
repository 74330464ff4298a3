/** The worker: it passes a page's calls to the wasm client. */

import init, { Connection } from "../wasm/pkg/sotto.js";
import { Browser } from "./browser.js";
import type { ClientEvent, ErrorCode, Options, Reply, Request } from "./protocol.js";

/** Set by the call "open", which a page always makes first. */
let connection: Connection;

function reply(message: Reply): void {
  postMessage(message);
}

/** Makes one call. Rejects with the `code` and `message` of the client's error, or with whatever else was thrown. */
async function run({ method, args }: Request): Promise<unknown> {
  if (method !== "open") return (connection[method] as (...args: unknown[]) => unknown)(...args);
  const [url, options] = args as [string, Options];
  await init();
  connection = await Connection.open(url, options, new Browser(), (event: ClientEvent) => reply({ event }));
  return undefined;
}

onmessage = async ({ data }: MessageEvent<Request>) => {
  try {
    reply({ id: data.id, result: await run(data) });
  } catch (thrown) {
    const { code, message } = thrown as { code?: unknown; message?: string };
    // The browser's own errors have no code, or a number.
    const errorCode = typeof code === "string" ? (code as ErrorCode) : "system";
    reply({ id: data.id, error: { code: errorCode, message: message ?? String(thrown) } });
  }
};
