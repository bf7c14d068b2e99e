// Requests to the server. Paths are relative, so that a proxy may put it under a prefix.

import { askForKey, currentKey } from "./key.js";

const NO_KEY = "this server needs an API key";

/** Resolves to a successful response, or throws an Error with the server's message. */
export async function call(path, { body, signal, mayAsk = true } = {}) {
  if (!currentKey() && "needsKey" in document.body.dataset && !(mayAsk && (await askForKey()))) {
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
      const error = new Error(messageOf(answer) ?? `the server answered with status ${response.status}`);
      throw Object.assign(error, { status: response.status });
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

/** Yields each object of a stream of server-sent events or JSON lines, and throws if one is an error. */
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
      if (object.error) throw new Error(messageOf(object));
      yield object;
    }
  }
}

const messageOf = (answer) => answer?.error?.message ?? answer?.error;

function withErrorMessage(message, promise) {
  return promise.catch((error) => {
    throw error.name === "AbortError" ? error : new Error(message);
  });
}
