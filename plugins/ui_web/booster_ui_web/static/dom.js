// Builds elements. A string is always a text node, so nothing that it holds can be markup.

import { sentence } from "./format.js";

export function h(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(properties)) {
    if (value === undefined || value === null) continue;
    if (key.includes("-") || key === "role") element.setAttribute(key, value);
    else element[key] = value;
  }
  return fill(element, children);
}

export function svg(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return fill(element, children);
}

/** Replaces an element's children. Lists are flattened, and false, null and "" left out. */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

const ICONS = {
  attach: "M20 11l-8 8a5 5 0 0 1-7-7l8-8a3.3 3.3 0 0 1 4.7 4.7l-8 8a1.6 1.6 0 0 1-2.3-2.3L15 7",
  close: "M6 6l12 12M18 6L6 18",
  copy: "M9 9h11v11H9zM15 5V4H4v11h1",
  done: "M5 13l4 4L19 7",
  download: "M12 4v11M7 10l5 5 5-5M5 20h14",
  edit: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  file: "M6 3h8l4 4v14H6zM14 3v4h4M9 12h6M9 16h6",
  key: "M11 12a4 4 0 1 1-8 0 4 4 0 0 1 8 0zM11 12h10v4M17 12v3",
  list: "M4 7h16M4 12h16M4 17h16",
  next: "M9 6l6 6-6 6",
  plus: "M12 5v14M5 12h14",
  previous: "M15 6l-6 6 6 6",
  redo: "M19 12a7 7 0 1 1-2.5-5.4M18 3v4.5h-4.5",
  search: "M17 11a6 6 0 1 1-12 0 6 6 0 0 1 12 0zM15.5 15.5L20 20",
  send: "M12 19V5M6 11l6-6 6 6",
  settings: "M4 7h8M16 7h4M4 17h4M12 17h8M14 4v6M10 14v6",
  stop: "M7 7h10v10H7z",
  trash: "M5 7h14M10 7V4h4v3M7 7l1 13h8l1-13",
};

export function icon(name) {
  const path = svg("path", { d: ICONS[name] });
  return svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, path);
}

export function button(text, onclick, classes = "") {
  return h(`button${classes}`, { type: "button", onclick }, text);
}

export function iconButton(name, label, onclick, classes = "") {
  const properties = { type: "button", title: label, "aria-label": label, onclick };
  return h(`button.plain.square${classes}`, properties, icon(name));
}

export function copyButton(label, getText) {
  const element = iconButton("copy", label, async () => {
    const copied = await copy(getText());
    announce(copied ? "Copied" : "The browser did not allow copying");
    element.focus();
    fill(element, icon(copied ? "done" : "close"));
    setTimeout(() => fill(element, icon("copy")), 1500);
  });
  return element;
}

async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text).then(() => true, () => false);
  // Over plain HTTP from another machine, the Clipboard API is missing.
  const holder = document.body.appendChild(h("textarea.unseen", { value: text }));
  holder.select();
  const copied = document.execCommand("copy");
  holder.remove();
  return copied;
}

/** Has screen readers speak a text. */
export function announce(text) {
  document.getElementById("announcer").textContent = text;
}

/** An error that has just happened. It scrolls into view once its caller has put it in the page. */
export function notice(text, ...actions) {
  const element = pastNotice(text, ...actions);
  requestAnimationFrame(() => element.scrollIntoView({ block: "nearest" }));
  return element;
}

/** An error that is only shown again, and so leaves the page where it is. */
export function pastNotice(text, ...actions) {
  return h("div.notice", { role: "alert" }, h("span", {}, sentence(text)), actions);
}

/** Shows a modal dialog, and resolves to the `value` of the button that closed it, or to "". */
export function showDialog(title, ...children) {
  const form = h("form.stack", { method: "dialog" }, h("h2", {}, title), children);
  const dialog = h("dialog", { "aria-label": title }, form);
  document.body.appendChild(dialog).showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue);
    };
  });
}

export function cancelButton() {
  return button("Cancel", ({ target }) => target.closest("dialog").close());
}

/** Asks before something that cannot be undone. `action` is the label of the button that agrees. */
export async function confirmed(title, text, action) {
  const buttons = h("div.row.end", {}, cancelButton(), h("button.danger", { value: "yes" }, action));
  return (await showDialog(title, h("p", {}, text), buttons)) === "yes";
}

/** Runs `change`, which replaces the buttons in `parent`, and gives the focus back to the same one. */
export function keepingFocus(parent, change) {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  change();
  if (!focused || focused.isConnected) return;
  const successor = [...parent.querySelectorAll("button")].find(({ ariaLabel }) => ariaLabel === focused.ariaLabel);
  (successor ?? parent).focus({ preventScroll: true });
}

/** Shows an error above every view until it is dismissed. With no text, removes the error. */
export function showPageError(text) {
  const place = document.getElementById("trouble");
  fill(place, text && notice(text, iconButton("close", "Dismiss", () => fill(place))));
}

export function download(name, text, type) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}
