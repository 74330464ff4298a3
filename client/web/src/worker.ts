/** The worker: it passes a page's calls to the wasm client. */

import init, { Connection } from "../wasm/pkg/sotto.js";
import { Browser } from "./browser.js";
import type { ClientEvent, ErrorCode, Options, Reply, Request } from "./protocol.js";

let connection: Connection;

const reply = (message: Reply) => postMessage(message);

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
    const known = typeof code === "string" ? (code as ErrorCode) : "system";
    reply({ id: data.id, error: { code: known, message: message ?? String(thrown) } });
  }
};
