// Versions of questions and answers. Each message names its `parent`, the message that it follows, or null.
// Messages with one parent are versions of each other, and each keeps whatever was said after it.
// A conversation's `chosen` lists message ids in the order in which they were chosen.

/** Maps a parent's id to the versions that follow it, oldest first. */
export function versionsByParent({ messages }) {
  const versions = new Map();
  for (const message of messages) {
    if (!versions.has(message.parent)) versions.set(message.parent, []);
    versions.get(message.parent).push(message);
  }
  return versions;
}

/** The messages from the first to the one with this id. If there is no such message, the list is empty. */
export function pathTo({ messages }, id) {
  const byId = new Map(messages.map((message) => [message.id, message]));
  const path = [];
  for (let message = byId.get(id); message; message = byId.get(message.parent)) path.push(message);
  return path.reverse();
}

/** The messages in force: those that lead to `throughId`, and from there the version last chosen, or else the oldest. */
export function inForce(conversation, throughId) {
  const versions = versionsByParent(conversation);
  const order = new Map(conversation.chosen.map((id, at) => [id, at]));
  const rank = (message) => order.get(message.id) ?? -1;
  const path = pathTo(conversation, throughId);
  for (;;) {
    const next = versions.get(path.at(-1)?.id ?? null);
    if (!next) return path;
    path.push(next.reduce((best, message) => (rank(message) > rank(best) ? message : best)));
  }
}

/** The ids to choose so that a message is in force: those on the way to it that have other versions. */
export function choicesFor(conversation, id) {
  const versions = versionsByParent(conversation);
  const choices = pathTo(conversation, id).filter(({ parent }) => versions.get(parent).length > 1);
  return choices.map((message) => message.id);
}
