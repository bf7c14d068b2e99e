// Files that are dropped or pasted anywhere on the page go to the composer that is in view.

import { h, showPageError } from "./dom.js";

const receivers = new Map();
const hint = h("div.drop-hint", {}, "Drop to attach");
let entered = null;

/** Calls `onFiles` with the files that arrive while `element` is in view. */
export function receiveFiles(element, onFiles) {
  receivers.set(element, onFiles);
}

function receiver() {
  if (document.querySelector("dialog[open]")) return undefined;
  return receivers.get([...receivers.keys()].find((element) => element.offsetParent));
}

const hasFiles = (event) => event.dataTransfer?.types.includes("Files");

addEventListener("dragenter", (event) => {
  entered = event.target;
  if (hasFiles(event) && receiver()) document.body.append(hint);
});

// Within the page, the next element is entered before the last is left.
addEventListener("dragleave", (event) => {
  if (event.target === entered || !entered?.isConnected) hint.remove();
});

// No pointer events come during a drag, so this one means that it ended unseen.
addEventListener("pointermove", () => hint.remove());

addEventListener("dragover", (event) => {
  if (hasFiles(event)) event.preventDefault();
});

addEventListener("drop", (event) => {
  hint.remove();
  if (!hasFiles(event) || event.defaultPrevented) return;
  event.preventDefault(); // or the browser would leave the page to show the file
  const onFiles = receiver();
  if (onFiles) onFiles([...event.dataTransfer.files]);
  else showPageError("To attach a file, drop it on Chat or Compare.");
});

addEventListener("paste", (event) => {
  const files = [...event.clipboardData.files];
  const text = event.clipboardData.getData("text/plain");
  // An office program copies a picture of its text along with the text. A file manager copies the files' names.
  const isCopiedText = text && files.every((file) => file.type.startsWith("image/") && !text.includes(file.name));
  const onFiles = receiver();
  if (!files.length || isCopiedText || !onFiles || event.defaultPrevented) return;
  event.preventDefault();
  onFiles(files);
});
