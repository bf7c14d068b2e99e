// Attached files and pictures, as the reader sees them and as the model does. A file is { name, text, pages? }.

import { button, copyButton, h, icon, iconButton } from "./dom.js";
import { count, counted } from "./format.js";

const SHOWN_CHARACTERS = 100000; // laying out more would hang the tab

/** Lists files, each of which opens to show its text. `detailOf` gives what follows a file's name. */
export function fileChips(files, { onRemove, detailOf = sizeOf } = {}) {
  const chip = (file, at) => {
    const label = [icon("file"), h("span.file-name", {}, file.name), " ", h("span.file-detail", {}, detailOf(file))];
    const open = h("button.plain", { type: "button", title: file.name, "aria-haspopup": "dialog", onclick: () => showText(file) }, label);
    return h("li", {}, open, onRemove && iconButton("close", `Remove ${file.name}`, () => onRemove(at)));
  };
  return h("ul.files", { "aria-label": "Attached files", hidden: !files.length }, files.map(chip));
}

/** Shows pictures, which are data URLs. With `onRemove`, each has a button that removes it. */
export function thumbnails(images, { onRemove } = {}) {
  const thumbnail = (src, at) => {
    const image = h("img", { src, alt: `Image ${at + 1}` });
    return onRemove ? h("span", {}, image, iconButton("close", `Remove image ${at + 1}`, () => onRemove(at))) : image;
  };
  return h("div.thumbnails", {}, images.map(thumbnail));
}

function sizeOf({ text, pages }) {
  return pages ? counted(pages, "page") : counted(text.trimEnd().split("\n").length, "line");
}

function showText(file) {
  const { name, text } = file;
  const left = text.length - SHOWN_CHARACTERS;
  const dialog = h(
    "dialog.file-text",
    { "aria-label": name, onclose: () => dialog.remove() },
    h("div.row", {}, h("h2.grow", {}, name), copyButton("Copy text", () => text), button("Close", () => dialog.close())),
    h("p.muted", {}, `${sizeOf(file)}. The model is given this text.`, left > 0 && ` Its last ${count(left)} characters are not shown here.`),
    h("pre", { tabIndex: 0, dir: "auto" }, text.slice(0, SHOWN_CHARACTERS)),
  );
  document.body.appendChild(dialog).showModal();
}

/** A file as part of a prompt. Its fence is longer than any run of backticks inside it. */
export function asPrompt({ name, text }) {
  let fence = "```";
  for (const [run] of text.matchAll(/`{3,}/g)) {
    if (run.length >= fence.length) fence = `${run}\``;
  }
  return `File: ${name}\n${fence}\n${text.trimEnd()}\n${fence}`;
}
