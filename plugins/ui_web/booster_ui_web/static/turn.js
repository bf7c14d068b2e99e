// Adds an answer to a conversation, and saves it as it grows.

import { newAnswer, streamAnswer } from "./answer.js";
import { titleOf } from "./conversation.js";

const SAVE_EVERY_MS = 2000;

export const isWritten = (answer) => Boolean(answer.content || answer.reasoning || answer.usage);

/** Answers `messages`, which replace the conversation's own. If nothing is generated, the conversation is unchanged. */
export async function takeTurn(library, conversation, messages, { onStart, onText }) {
  const { settings, ...before } = conversation;
  const [answer, control] = [newAnswer(settings), new AbortController()];
  const title = before.title || titleOf(messages);
  Object.assign(conversation, { title, messages: [...messages, answer], updated: Date.now() });
  settings.model ||= answer.model ?? "";
  library.running.set(conversation, control);
  // What an edit or a new answer replaces stays stored until there is something in its place.
  if (messages.length > before.messages.length) library.save(conversation);
  onStart();
  let savedAt = 0;
  await streamAnswer(answer, messages, settings, control.signal, () => {
    onText();
    if (!isWritten(answer) || Date.now() - savedAt < SAVE_EVERY_MS || !library.has(conversation)) return;
    savedAt = Date.now();
    library.save(conversation);
  });
  const isDeleted = !library.has(conversation);
  if (!isWritten(answer)) Object.assign(conversation, { title: before.title, messages: before.messages });
  if (!isDeleted && conversation.messages.length) await library.save(conversation);
  library.running.delete(conversation);
  if (!conversation.messages.length) library.remove(conversation);
  return { answer, title, isDeleted };
}
