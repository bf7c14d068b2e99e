// Requests to the server. Paths are relative, so that a proxy may put it under a prefix.

import { inPageWords } from "./errors.js";
import { askForKey, currentKey, needsKey } from "./key.js";

const NO_KEY = "this server needs an API key";
const SILENT = "the server is not answering";

/** Resolves to a successful response, or throws an Error with the server's message in the page's words. */
export async function call(path, { body, signal, mayAsk = true } = {}) {
  if (!currentKey() && needsKey && !(mayAsk && (await askForKey()))) {
    throw new Error(NO_KEY);
  }
  for (;;) {
    const key = currentKey();
    const headers = { ...(key && { authorization: `Bearer ${key}` }), "content-type": "application/json" };
    const options = { method: body ? "POST" : "GET", body: JSON.stringify(body), headers, signal };
    const response = await withErrorMessage("the server cannot be reached; is it still running?", fetch(path, options));
    if (response.ok) return response;
    if (response.status !== 401) {
      const answer = await response.json().catch(() => ({}));
      throw Object.assign(errorOf(answer, response.status), { status: response.status });
    }
    if (key === currentKey() && !(mayAsk && (await askForKey(key && "That key was refused.")))) {
      throw new Error(NO_KEY);
    }
  }
}

export const LOST = "the connection to the server was lost";

export async function getJson(path, options) {
  return withErrorMessage(LOST, (await call(path, options)).json());
}

/** For requests that repeat by themselves. It opens no dialog, and gives up on a server that hangs. */
export function poll(path, timeoutMs = 10000) {
  return getJson(path, { mayAsk: false, signal: AbortSignal.timeout(timeoutMs) });
}

/** Yields each object of a stream of server-sent events, and throws if one is an error. */
export async function* objects(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const { value, done } = await withErrorMessage(LOST, reader.read());
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const line of lines.map((text) => text.replace(/^data: ?/, ""))) {
      if (!line.startsWith("{")) continue;
      const object = JSON.parse(line);
      if (object.error) throw errorOf(object);
      yield object;
    }
  }
}

function errorOf(answer, status) {
  const message = answer?.error?.message ?? answer?.error;
  const isText = typeof message === "string";
  return new Error(isText ? inPageWords(message) : `the server failed${status ? `, with status ${status}` : ""}`);
}

// Firefox breaks off a page's requests as soon as it begins to leave it, and lets the page run until
// the next one arrives. Such a failure is held back, so that it shows only if the page stays after all.
const LEAVING_MS = 10000;
let leavingUntil = 0;
addEventListener("beforeunload", () => (leavingUntil = performance.now() + LEAVING_MS));

function withErrorMessage(message, promise) {
  return promise.catch(async (error) => {
    if (error.name === "AbortError") throw error;
    const leftMs = leavingUntil - performance.now();
    if (leftMs > 0) await new Promise((resolve) => setTimeout(resolve, leftMs));
    throw new Error(error.name === "TimeoutError" ? SILENT : message);
  });
}
