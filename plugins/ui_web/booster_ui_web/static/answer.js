// Streams one answer from the chat completions API into a message, and times it.

import { LOST, call, objects } from "./api.js";
import { asPrompt } from "./attachments.js";
import { findModel, refreshModels, server } from "./server.js";
import { samplingFields } from "./settings.js";

const IMAGE_LEFT_OUT = "[A picture was attached here, which you cannot see.]";

export function newAnswer(settings) {
  const model = settings.model || findModel()?.name;
  return { role: "assistant", content: "", reasoning: "", model, sampler: settings.sampler, end: "unfinished" };
}

/** An answer is timed from its first token, so that token does not count. */
export const tokensPerSecond = (usage) => (usage.output_tokens - 1) / usage.output_s;

/**
 * Never throws: `answer.end` becomes stop, length, stopped or error.
 * Without `usesCache`, the server reuses no earlier work. Without `countsWait`, the time to first token leaves out
 * the wait in the queue and for the model to load.
 */
export async function streamAnswer(answer, messages, settings, signal, onChange, { usesCache = true, countsWait = true } = {}) {
  let began = countsWait ? performance.now() : undefined;
  let first, last, usage;
  server.answering += 1;
  server.dispatchEvent(new Event("answer"));
  try {
    const body = requestBody(answer.model, readableBy(answer, messages), settings);
    if (!usesCache) body.cache_prompt = false;
    const response = await call("v1/chat/completions", { body, signal });
    for await (const chunk of objects(response)) {
      began ??= performance.now(); // the first chunk comes once the model is loaded and the request has left the queue
      const { delta = {}, finish_reason: reason } = chunk.choices[0] ?? {};
      if (delta.content || delta.reasoning_content || reason) {
        last = performance.now();
        first ??= last;
        answer.first_token_s = (first - began) / 1000;
      }
      answer.content += delta.content ?? "";
      answer.reasoning += delta.reasoning_content ?? "";
      answer.dropped_messages = chunk.dropped_messages ?? answer.dropped_messages;
      answer.end = reason ?? answer.end;
      usage = chunk.usage ?? usage;
      onChange();
    }
    if (!usage) throw new Error(LOST);
    // A model's context is settled only once it is loaded.
    await refreshModels({ mayAsk: false, signal }).catch(() => {});
    answer.usage = {
      prompt_tokens: usage.prompt_tokens,
      cached_tokens: usage.prompt_tokens_details.cached_tokens,
      output_tokens: usage.completion_tokens,
      output_s: (last - first) / 1000,
      context: findModel(answer.model)?.context,
    };
  } catch (error) {
    Object.assign(answer, signal.aborted ? { end: "stopped" } : { end: "error", error: error.message });
  } finally {
    server.answering -= 1;
  }
}

/**
 * Has a model load and write two tokens, so that the answer after it pays for nothing that happens only once.
 * Resolves to the seconds that loading took, or to 0. It never throws, since that answer will meet the same error.
 */
export async function warmUp(model, { images }, signal) {
  try {
    await refreshModels({ mayAsk: false, signal });
    const wasLoaded = findModel(model)?.loaded;
    // A model's vision encoder may load only with its first picture.
    const messages = readableBy({ model }, [{ role: "user", content: "Hello", images: images.slice(0, 1) }]).map(asSent);
    const body = { model, messages, max_tokens: 2, stream: true, store: false, cache_prompt: false };
    const began = performance.now();
    const response = await call("v1/chat/completions", { body, signal });
    const waitedS = (performance.now() - began) / 1000;
    await response.text();
    await refreshModels({ mayAsk: false, signal });
    return !wasLoaded && findModel(model)?.loaded ? waitedS : 0;
  } catch {
    return 0;
  }
}

/** For a model that takes no images, puts a note in the place of each, and counts them in `answer.images_left_out`. */
function readableBy(answer, messages) {
  const model = findModel(answer.model);
  if (!model || model.takes_images) return messages;
  const count = messages.flatMap(({ images = [] }) => images).length;
  if (count) answer.images_left_out = count;
  return messages.map(({ images = [], ...message }) => {
    return { ...message, content: paragraphs([...images.map(() => IMAGE_LEFT_OUT), message.content]) };
  });
}

function requestBody(model, messages, settings) {
  const system = settings.system?.trim() ? [{ role: "system", content: settings.system }] : [];
  return {
    model,
    messages: [...system, ...messages.map(asSent)],
    stream: true,
    // The server cannot know when a conversation is deleted here, so it must not cache any on disk.
    store: false,
    stream_options: { include_usage: true },
    overflow: findModel(model)?.overflow ?? "trim",
    ...samplingFields(settings),
  };
}

const paragraphs = (texts) => texts.filter(Boolean).join("\n\n");

/** Files go before the question, so that an edit of the question finds them cached. */
function asSent({ role, content, reasoning, images = [], files = [] }) {
  const text = paragraphs([...files.map(asPrompt), content]);
  const parts = images.map((url) => ({ type: "image_url", image_url: { url } }));
  if (parts.length && text) parts.push({ type: "text", text });
  return { role, content: parts.length ? parts : text, reasoning_content: reasoning || undefined };
}
