// The API key: kept for this tab, or on request in this browser.
//
// A tab cannot reach another tab's session storage. So forgetting the key tells the open tabs over a
// channel, and also renews a mark in local storage. A tab's key counts only with the current mark,
// which signs out the tabs that were asleep or closed as well.

import { newId } from "./conversation.js";
import { cancelButton, h, showDialog } from "./dom.js";
import { forget, recall, remember } from "./preferences.js";

export const needsKey = "needsKey" in document.body.dataset;

/** Fires "change" when this tab has a new key. */
export const keyEvents = new EventTarget();

const otherTabs = new BroadcastChannel("booster.key");
let mark = recall("key.mark", "");
let key = storedKey();
let asking = null;

function storedKey() {
  if (recall("key.mark", "", "session") !== recall("key.mark", "")) forget("key", "session");
  return recall("key", "", "session") || recall("key", "");
}

export function currentKey() {
  if (key && mark !== recall("key.mark", "")) signOut();
  return key;
}

export const isRemembered = () => Boolean(key) && recall("key", "") === key;

/** Signs out every tab of this browser. */
export function forgetKey() {
  forget("key");
  remember("key.mark", newId());
  otherTabs.postMessage({ isForgotten: true });
  signOut();
}

/** The reload ends all that the old key has under way. */
function signOut() {
  forget("key", "session");
  key = "";
  location.reload();
}

/** The tabs that shared a remembered key follow this one. Those with a key of their own keep it. */
export function setKey(newKey, isForBrowser) {
  if (isRemembered() && !isForBrowser) forget("key");
  forget("key", "session");
  mark = recall("key.mark", "");
  key = newKey;
  remember("key.mark", mark, "session");
  remember("key", key, isForBrowser ? "local" : "session");
  keyEvents.dispatchEvent(new Event("change"));
}

otherTabs.onmessage = ({ data }) => data.isForgotten && key && signOut();

addEventListener("storage", (event) => {
  if (!event.key?.endsWith(".key")) return;
  const stored = storedKey();
  if (!currentKey() || stored === key) return;
  if (!stored) return signOut();
  key = stored;
  keyEvents.dispatchEvent(new Event("change"));
});

// A page that Back restores from the browser's cache has missed all messages.
addEventListener("pageshow", currentKey);

/** The fields of a dialog that takes a key. */
export function keyFields(label) {
  const input = h("input", { type: "password", required: true, autocomplete: "off" });
  input.pattern = "\\s*[!-~]+\\s*";
  const keep = h("input", { type: "checkbox", checked: isRemembered() });
  const elements = [h("label.field", {}, label, input), h("label.check", {}, keep, "Remember it in this browser")];
  return { input, keep, elements };
}

/** Resolves to whether the user gave a key. Requests that are refused together share one dialog. */
export function askForKey(problem = "") {
  asking ??= ask(problem).finally(() => (asking = null));
  return asking;
}

async function ask(problem) {
  const { input, keep, elements } = keyFields("API key");
  const buttons = h("div.row.end", {}, cancelButton(), h("button.primary", { value: "given" }, "Continue"));
  const alert = problem && h("p.bad", { role: "alert" }, problem);
  const isGiven = (await showDialog("This server needs a key", alert, elements, buttons)) === "given";
  if (isGiven) setKey(input.value.trim(), keep.checked);
  return isGiven;
}
