// Builds elements. A string is always a text node, so nothing that it holds can be markup.

import { capitalised } from "./format.js";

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
  attach: "M4 5h16v14H4zM4 16l5-5 4 4 2-2 5 5M15.5 9h.01",
  close: "M6 6l12 12M18 6L6 18",
  copy: "M9 9h11v11H9zM15 5V4H4v11h1",
  done: "M5 13l4 4L19 7",
  edit: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  list: "M4 7h16M4 12h16M4 17h16",
  plus: "M12 5v14M5 12h14",
  redo: "M19 12a7 7 0 1 1-2.5-5.4M18 3v4.5h-4.5",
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

export function notice(text, ...actions) {
  return h("div.notice", { role: "alert" }, h("span", {}, capitalised(text)), actions);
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
