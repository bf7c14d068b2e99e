// The header's button for changing or forgetting the API key.

import { announce, button, cancelButton, fill, h, icon, showDialog } from "./dom.js";
import { currentKey, forgetKey, isRemembered, keyEvents, keyFields, needsKey, setKey } from "./key.js";
import { server } from "./server.js";

export function keyButton() {
  const properties = { type: "button", title: "Change or forget your API key", "aria-label": "Your key", onclick: showKeyDialog };
  const element = h("button.plain.key", properties, icon("key"), h("span", {}, "Your key"));
  const show = () => (element.hidden = !needsKey && !currentKey());
  keyEvents.addEventListener("change", show);
  show();
  return element;
}

function showKeyDialog() {
  const { input, keep, elements } = keyFields("New key");
  const problem = h("p.bad", { role: "alert", hidden: true });
  const change = h("button.primary", {}, "Change key");
  const forget = currentKey() && h("div.row.parted", {}, h("p.muted.grow", {}, "Signs out every tab:"), button("Forget my key", forgetKey));
  showDialog("Your key", h("p.muted", {}, describeKey()), problem, elements, h("div.row.end", {}, cancelButton(), change), forget);
  input.form.onsubmit = async (event) => {
    event.preventDefault();
    const [dialog, newKey] = [input.closest("dialog"), input.value.trim()];
    const refusal = await findRefusal(newKey);
    if (!dialog.open) return;
    fill(problem, refusal).hidden = !refusal;
    if (refusal) return;
    setKey(newKey, keep.checked);
    dialog.close();
    announce("The key is changed");
    if (!server.about) location.reload(); // the page could not start without a key
  };
}

function describeKey() {
  if (!currentKey()) return "You have given no key yet.";
  const place = isRemembered() ? "remembered in this browser" : "kept for this tab";
  const rights = server.about?.may_change_models ? "may also pull and remove models" : "may use models, but not pull or remove them";
  return `Your key is ${place}${server.about ? `, and ${rights}` : ""}.`;
}

/** A new key is tried first, so that a typing mistake does not cost the key that works. */
async function findRefusal(key) {
  try {
    const response = await fetch("about", { headers: { authorization: `Bearer ${key}` } });
    return response.status === 401 ? "That key was refused." : "";
  } catch {
    return "The server cannot be reached, so the key could not be checked.";
  }
}
