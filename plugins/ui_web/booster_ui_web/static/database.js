// Conversations and unsent attachments in the browser's IndexedDB.
// If that fails, the page says so and goes on without: a function here then resolves to null.

import { VERSION, fromVersion1 } from "./conversation.js";
import { showPageError } from "./dom.js";

let database;

export const loadAll = () => transact("conversations", "readonly", (store) => store.getAll());

/** Resolves to undefined if there is no such conversation. */
export const load = (id) => transact("conversations", "readonly", (store) => store.get(id));

/**
 * Replaces a conversation by what `revise` makes of it, and resolves to that. Undefined stands for no conversation.
 * It is one transaction, so no other tab can write between the reading and the writing.
 */
export function update(id, revise) {
  return transact("conversations", "readwrite", (store) => {
    const outcome = {};
    store.get(id).onsuccess = ({ target }) => {
      outcome.result = revise(target.result);
      if (outcome.result) store.put(outcome.result);
      else store.delete(id);
    };
    return outcome;
  });
}

export const attachmentKeys = () => transact("attachments", "readonly", (store) => store.getAllKeys());

export const loadAttachments = (key) => transact("attachments", "readonly", (store) => store.get(key));

export const saveAttachments = (key, attachments) => writeAtOnce("attachments", (store) => store.put(attachments, key));

export const removeAttachments = (key) => writeAtOnce("attachments", (store) => store.delete(key));

/** Commits without waiting for the request's result, so that the write goes through even if the page closes now. */
function writeAtOnce(name, write) {
  return transact(name, "readwrite", (store) => {
    const request = write(store);
    store.transaction.commit();
    return request;
  });
}

function connect() {
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open("booster", VERSION);
    opening.onupgradeneeded = ({ oldVersion }) => migrate(opening, oldVersion);
    opening.onblocked = () => {
      showPageError("Another tab has an older version of this page open. Close it to go on here");
      opening.addEventListener("success", () => showPageError());
    };
    opening.onerror = () => reject(opening.error);
    opening.onsuccess = () => {
      const connection = opening.result;
      // A newer page may migrate the database, and a phone may close it while the tab sleeps.
      connection.onversionchange = connection.onclose = () => {
        connection.close();
        database = null;
      };
      resolve(connection);
    };
  });
}

/** The browser runs this as one transaction, so a migration that fails leaves the old version whole. */
function migrate({ result: connection, transaction }, oldVersion) {
  if (oldVersion < 1) connection.createObjectStore("conversations", { keyPath: "id" });
  if (oldVersion < 2) {
    connection.createObjectStore("attachments");
    transaction.objectStore("conversations").openCursor().onsuccess = ({ target: { result: cursor } }) => {
      if (!cursor) return;
      cursor.update(fromVersion1(cursor.value));
      cursor.continue();
    };
  }
}

async function transact(name, mode, use) {
  try {
    const transaction = (await (database ??= connect())).transaction(name, mode);
    const request = use(transaction.objectStore(name));
    return await new Promise((resolve, reject) => {
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = () => reject(transaction.error);
    });
  } catch (error) {
    if (error?.name === "VersionError") showPageError("A newer Booster keeps its conversations here; reload or upgrade to see them");
    else showPageError(`This browser is not keeping conversations (${error?.name}); export them before you leave`);
    return null;
  }
}
