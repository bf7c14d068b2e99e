// Streams one answer from the chat completions API into a message, and times it.

import { LOST, call, objects } from "./api.js";
import { findModel, refreshModels, server } from "./server.js";
import { samplingFields } from "./settings.js";

export function newAnswer(settings) {
  const model = settings.model || findModel()?.name;
  return { role: "assistant", content: "", reasoning: "", model, sampler: settings.sampler, end: "unfinished" };
}

/** Never throws: `answer.end` becomes stop, length, stopped or error. */
export async function streamAnswer(answer, messages, settings, signal, onChange) {
  const began = performance.now();
  let first, last, usage;
  server.answering += 1;
  server.dispatchEvent(new Event("answer"));
  try {
    const response = await call("v1/chat/completions", { body: body(answer, messages, settings), signal });
    for await (const chunk of objects(response)) {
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

function body(answer, messages, settings) {
  const system = settings.system?.trim() ? [{ role: "system", content: settings.system }] : [];
  return {
    model: answer.model,
    messages: [...system, ...messages.map(asSent)],
    stream: true,
    // The server cannot know when a conversation is deleted here, so it must not cache any on disk.
    store: false,
    stream_options: { include_usage: true },
    overflow: findModel(answer.model)?.overflow ?? "trim",
    ...samplingFields(settings),
  };
}

function asSent({ role, content, reasoning, images = [] }) {
  const parts = images.map((url) => ({ type: "image_url", image_url: { url } }));
  if (parts.length && content) parts.push({ type: "text", text: content });
  return { role, content: parts.length ? parts : content, reasoning_content: reasoning || undefined };
}
