// The box in which a message is written.

import { isBlank } from "./conversation.js";
import { fill, h, icon, iconButton, notice } from "./dom.js";
import { receiveFiles } from "./drops.js";
import { Tray } from "./tray.js";

export class Composer {
  #isBusy;
  #input = h("textarea", { rows: 1, dir: "auto" });
  #picker = h("input", { type: "file", multiple: true, hidden: true });
  #attach = iconButton("attach", "Attach files", () => this.#picker.click());
  #go = h("button.primary.square");
  #tray = new Tray({
    onChange: () => this.#changed(),
    onRemove: () => this.focus(),
    onError: (text) => this.showError(text),
  });
  #problem = h("div");

  constructor({ label, onSend, onStop, onChange = () => {} }) {
    this.onChange = onChange;
    Object.assign(this.#input, { ariaLabel: label, placeholder: label });
    const row = h("div.entry", {}, this.#attach, this.#input, this.#go, this.#picker);
    this.element = h("form.composer", {}, this.#problem, h("div.box", {}, this.#tray.element, row));
    this.element.onsubmit = (event) => {
      event.preventDefault();
      if (this.#isBusy) onStop();
      else if (this.#tray.isReading) this.showError("A file is still being read. Send again in a moment.");
      else if (!isBlank(this.message)) onSend(this.message);
    };
    this.#input.onkeydown = (event) => {
      if (!sends(event)) return;
      event.preventDefault();
      if (!this.#isBusy) this.element.requestSubmit();
    };
    // The second half of a double click would stop what the first has sent.
    this.#go.onclick = (event) => {
      if (event.detail > 1) event.preventDefault();
    };
    this.#input.oninput = () => this.#changed();
    this.#picker.onchange = () => {
      this.#tray.add([...this.#picker.files]);
      this.#picker.value = "";
      this.focus();
    };
    receiveFiles(this.element, (files) => {
      this.#tray.add(files);
      this.focus();
    });
    this.isBusy = false;
  }

  get message() {
    return { role: "user", content: this.#input.value, images: [...this.#tray.images], files: [...this.#tray.files] };
  }

  set message({ content = "", images = [], files = [] }) {
    this.#input.value = content;
    this.#tray.replace(images, files);
    this.#changed();
  }

  set isBusy(isBusy) {
    if (isBusy === this.#isBusy) return;
    this.#isBusy = isBusy;
    this.#go.ariaLabel = this.#go.title = isBusy ? "Stop" : "Send";
    fill(this.#go, icon(isBusy ? "stop" : "send"));
  }

  /** The name of the model that will read the message, or a list of names. A blank name is the server's default. */
  set model(name) {
    this.#tray.models = [name].flat();
  }

  showError(text) {
    const dismiss = () => {
      this.showError();
      this.focus();
    };
    fill(this.#problem, text && notice(text, iconButton("close", "Dismiss", dismiss)));
  }

  /** Focuses the text box, except on a touch screen, where that would raise the keyboard. */
  focus() {
    if (!isTouch()) this.#input.focus();
  }

  #changed() {
    // Where `field-sizing` is unknown, rows stand in for it.
    this.#input.rows = Math.min(this.#input.value.split("\n").length, 10);
    this.onChange(this.message);
  }
}

const isTouch = () => matchMedia("(pointer: coarse)").matches;

/** Whether a key sends the message. Enter does, except in an input method or on a touch screen. */
export function sends(event) {
  const isComposing = event.isComposing || event.keyCode === 229;
  return event.key === "Enter" && !isComposing && !event.shiftKey && (event.ctrlKey || event.metaKey || !isTouch());
}
