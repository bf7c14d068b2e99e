// Conversations in the browser's IndexedDB. If that fails, the page says so and goes on without.

import { VERSION } from "./conversation.js";
import { showPageError } from "./dom.js";

let database;

export const loadAll = async () => (await transact("readonly", (store) => store.getAll())) ?? [];

export const load = (id) => transact("readonly", (store) => store.get(id));

export const save = (conversation) => transact("readwrite", (store) => store.put(conversation));

export const remove = (id) => transact("readwrite", (store) => store.delete(id));

function connect() {
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open("booster", VERSION);
    opening.onupgradeneeded = ({ oldVersion }) => {
      if (oldVersion < 1) opening.result.createObjectStore("conversations", { keyPath: "id" });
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

async function transact(mode, use) {
  try {
    const transaction = (await (database ??= connect())).transaction("conversations", mode);
    const request = use(transaction.objectStore("conversations"));
    return await new Promise((resolve, reject) => {
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = () => reject(transaction.error);
    });
  } catch (error) {
    if (error?.name === "VersionError") showPageError("a newer Booster keeps its conversations here; upgrade to see them. New ones are not kept");
    else showPageError(`this browser is not keeping conversations (${error?.name}); export them before you leave`);
  }
}
