// Small values that outlive a reload. A browser may refuse them, which costs only convenience.

// A value whose shape changes gets a new prefix, and is read once from the old one.
const PREFIX = "booster.1.";

function attempt(scope, use) {
  try {
    return use(scope === "session" ? sessionStorage : localStorage);
  } catch {
    return null;
  }
}

export function recall(name, otherwise, scope = "local") {
  return attempt(scope, (store) => JSON.parse(store.getItem(PREFIX + name))) ?? otherwise;
}

export function remember(name, value, scope = "local") {
  attempt(scope, (store) => store.setItem(PREFIX + name, JSON.stringify(value)));
}

export function forget(name, scope = "local") {
  attempt(scope, (store) => store.removeItem(PREFIX + name));
}

/** The names of the stored values that begin with `start`. */
export function namesFrom(start, scope = "local") {
  const keys = attempt(scope, Object.keys) ?? [];
  return keys.filter((key) => key.startsWith(PREFIX + start)).map((key) => key.slice(PREFIX.length));
}
