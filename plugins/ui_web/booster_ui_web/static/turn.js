// Adds an answer to a conversation, and saves it as it grows. It replaces nothing: an earlier answer stays as a version.

import { newAnswer, streamAnswer } from "./answer.js";
import { isWritten, newId, settingsFrom, titleOf } from "./conversation.js";
import { choicesFor, pathTo, versionsByParent } from "./versions.js";

const SAVE_EVERY_MS = 2000;

/**
 * Answers `question`, which is a message of the conversation or a new one that names its parent.
 * Resolves to the answer, and to `undo`, a change that takes the turn back.
 */
export async function takeTurn(library, conversation, question, { onStart, onText }) {
  const answer = { ...newAnswer(conversation.settings), id: newId(), parent: question.id };
  const isNew = !conversation.messages.some(({ id }) => id === question.id);
  const added = isNew ? [question, answer] : [answer];
  const failedTries = (versionsByParent(conversation).get(question.id) ?? []).filter((earlier) => !isWritten(earlier));
  const undo = { removed: added.map(({ id }) => id).reverse() };
  const start = { updated: Date.now(), messages: added };
  if (!conversation.settings.model) start.settings = { model: answer.model };
  if (!conversation.title) {
    start.title = titleOf([question]);
    undo.title = "";
  }
  const control = new AbortController();
  if (!library.has(conversation)) library.add(conversation);
  library.change(conversation, start);
  library.change(conversation, { chosen: choicesFor(conversation, answer.id) });
  library.running.set(conversation, { answer, control });
  onStart(answer);

  let timer = 0;
  const save = () => {
    timer = 0;
    library.change(conversation, { messages: [answer] });
  };
  await streamAnswer(answer, pathTo(conversation, question.id), settingsFrom(conversation.settings), control.signal, () => {
    onText(answer);
    timer ||= setTimeout(save, SAVE_EVERY_MS);
  });
  clearTimeout(timer);
  const removed = isWritten(answer) ? failedTries.map(({ id }) => id) : [];
  await library.change(conversation, { messages: [answer], removed });
  library.running.delete(conversation);
  return { answer, undo };
}
