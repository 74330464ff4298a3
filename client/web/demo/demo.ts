/** The demo page. `?server=URL` names the daemon. */

import { Client, type ClientEvent } from "../dist/index.js";

const element = <T extends HTMLElement>(id: string) => document.getElementById(id) as T;
const [form, key, go] = [element<HTMLFormElement>("form"), element<HTMLInputElement>("key"), element<HTMLButtonElement>("go")];
const progress = element<HTMLProgressElement>("progress");

/** Everything is shown as text, so no value can be markup. */
function show(id: string, text: string): void {
  element(id).textContent = text;
}

const megabytes = (bytes: number) => `${(bytes / 1e6).toFixed(1)} MB`;

function draw(query: Uint8Array): void {
  const canvas = element<HTMLCanvasElement>("query");
  const dots = Math.ceil(query.length / 3);
  canvas.width = Math.ceil(Math.sqrt((dots * 12) / 5));
  canvas.height = Math.ceil(dots / canvas.width);
  const image = new ImageData(canvas.width, canvas.height);
  for (let dot = 0; dot < dots; dot++) {
    image.data.set(query.subarray(3 * dot, 3 * dot + 3), 4 * dot);
    image.data[4 * dot + 3] = 255;
  }
  canvas.getContext("2d")?.putImageData(image, 0, 0);
}

let downloaded = 0;

function onEvent(event: ClientEvent): void {
  if (event.type === "download") {
    [progress.value, downloaded] = [event.done / event.total, event.total];
    show("hint", `Downloading the hint: ${megabytes(event.done)} of ${megabytes(event.total)}`);
  } else if (event.type === "exchange") {
    draw(event.query);
    show("sent", `${event.query.length.toLocaleString("en")} bytes`);
    show("received", `${event.answer.length.toLocaleString("en")} bytes`);
  }
}

async function lookUp(client: Client): Promise<void> {
  const [code, start] = [key.value.trim().toUpperCase(), performance.now()];
  go.disabled = true;
  try {
    const { found, value, version } = await client.lookup(code);
    show("time", `${(performance.now() - start).toFixed(1)} ms`);
    show("version", String(version));
    show("value", value ? new TextDecoder().decode(value) : found ? "It has no description." : "There is no such code.");
    element("value").classList.toggle("quiet", !value);
  } catch (error) {
    show("value", (error as Error).message);
  }
  show("asked", code);
  go.disabled = false;
}

try {
  const server = new URLSearchParams(location.search).get("server") ?? "http://127.0.0.1:50051";
  const client = await Client.connect(server, { onEvent });
  await client.prepare(8);
  progress.value = 1;
  const origin = downloaded ? `${megabytes(downloaded)}, downloaded once` : "read from storage";
  show("hint", `The hint is ready (${origin}). It is the same for every visitor.`);
  form.onsubmit = (event) => {
    event.preventDefault();
    if (!go.disabled) void lookUp(client);
  };
  for (const example of element("examples").querySelectorAll("button")) {
    example.onclick = () => {
      key.value = example.textContent ?? "";
      form.requestSubmit();
    };
  }
  go.disabled = false;
} catch (error) {
  show("hint", (error as Error).message);
}
