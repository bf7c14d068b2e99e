// A change to a conversation names only what it alters, so that it can be applied on top of another tab's work.
// It is plain data, and applying it twice does no harm. Its fields are all optional:
//
//   whole      a conversation to add, as the change's only field
//   isDeleted  true to delete the conversation, as the change's only field
//   title, updated
//   settings   the settings that differ, from `settingsChange`
//   messages   messages to add, or to replace by id
//   removed    ids of messages to take out, last first; one that is followed by another stays
//   chosen     ids of versions to put in force

const GROUPS = ["values", "options"];

/** Alters a conversation in place and returns it, or returns undefined if there is none after the change. */
export function applyChange(conversation, change) {
  if (change.whole) return conversation ?? structuredClone(change.whole);
  if (change.isDeleted || !conversation) return undefined;
  conversation.title = change.title ?? conversation.title;
  conversation.updated = change.updated ?? conversation.updated;
  if (change.settings) applySettings(conversation.settings, change.settings);
  for (const message of change.messages ?? []) putMessage(conversation, message);
  for (const id of change.removed ?? []) removeMessage(conversation, id);
  if (change.chosen) {
    const chosen = new Set(change.chosen);
    conversation.chosen = [...conversation.chosen.filter((id) => !chosen.has(id)), ...chosen];
  }
  return conversation;
}

/** The settings in which `after` differs from `before`. A value that was cleared is null. */
export function settingsChange(before, after) {
  const change = { values: {}, options: {} };
  for (const name of ["model", "system", "sampler"]) {
    if (before[name] !== after[name]) change[name] = after[name];
  }
  for (const group of GROUPS) {
    for (const name of Object.keys({ ...before[group], ...after[group] })) {
      if (before[group][name] !== after[group][name]) change[group][name] = after[group][name] ?? null;
    }
  }
  return change;
}

function applySettings(settings, change) {
  for (const name of ["model", "system", "sampler"]) settings[name] = change[name] ?? settings[name];
  for (const group of GROUPS) {
    for (const [name, value] of Object.entries(change[group] ?? {})) {
      if (value === null) delete settings[group][name];
      else settings[group][name] = value;
    }
  }
}

function putMessage({ messages }, message) {
  // Another tab may just have taken back the failed turn that this message follows.
  if (!messages.some(({ id }) => id === message.parent)) message.parent = null;
  const at = messages.findIndex(({ id }) => id === message.id);
  if (at < 0) messages.push(message);
  else messages[at] = message;
}

function removeMessage(conversation, id) {
  if (conversation.messages.some(({ parent }) => parent === id)) return;
  conversation.messages = conversation.messages.filter((message) => message.id !== id);
  conversation.chosen = conversation.chosen.filter((other) => other !== id);
}
