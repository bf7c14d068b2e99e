// The API key: kept for this tab, or on request in this browser.

import { button, h } from "./dom.js";
import { forget, recall, remember } from "./preferences.js";

let key = recall("key", "", "session") || recall("key", "");
let asking = null;

export const currentKey = () => key;

export function forgetKey() {
  forget("key");
  forget("key", "session");
  key = "";
}

/** Resolves to whether the user gave a key. Requests that are refused together share one dialog. */
export function askForKey(problem = "") {
  asking ??= new Promise((resolve) => {
    const input = h("input", { type: "password", required: true, autocomplete: "off" });
    input.pattern = "\\s*[!-~]+\\s*";
    const keep = h("input", { type: "checkbox" });
    const form = h(
      "form.stack",
      { method: "dialog" },
      h("h2", { id: "key-title" }, "This server needs a key"),
      problem && h("p.bad", { role: "alert" }, problem),
      h("label.field", {}, "API key", input),
      h("label.check", {}, keep, "Remember it in this browser"),
      h("div.row.end", {}, button("Cancel", () => dialog.close()), h("button.primary", { value: "given" }, "Continue")),
    );
    const dialog = h("dialog", { "aria-labelledby": "key-title" }, form);
    dialog.onclose = () => {
      const isGiven = dialog.returnValue === "given";
      if (isGiven) {
        forgetKey();
        key = input.value.trim();
        remember("key", key, keep.checked ? "local" : "session");
      }
      dialog.remove();
      asking = null;
      resolve(isGiven);
    };
    document.body.appendChild(dialog).showModal();
  });
  return asking;
}
