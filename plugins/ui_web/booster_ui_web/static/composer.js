// The box in which a message is written.

import { fill, h, icon, iconButton, notice } from "./dom.js";
import { readImage } from "./images.js";

export class Composer {
  #images = [];
  #isBusy;
  #reading = 0;
  #input = h("textarea", { rows: 1, dir: "auto" });
  #picker = h("input", { type: "file", accept: "image/*", multiple: true, hidden: true });
  #attach = iconButton("attach", "Attach images", () => this.#picker.click());
  #go = h("button.primary.square");
  #thumbnails = h("div.thumbnails");
  #problem = h("div");

  constructor({ label, onSend, onStop, onChange = () => {} }) {
    this.onChange = onChange;
    Object.assign(this.#input, { ariaLabel: label, placeholder: label });
    const row = h("div.entry", {}, this.#attach, this.#input, this.#go, this.#picker);
    this.element = h("form.composer", {}, this.#problem, h("div.box", {}, this.#thumbnails, row));
    this.element.onsubmit = (event) => {
      event.preventDefault();
      if (this.#isBusy) onStop();
      else if (this.#reading) this.showError("the image is still being read; send again in a moment");
      else if (this.message.content.trim() || this.#images.length) onSend(this.message);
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
      this.#add([...this.#picker.files]);
      this.#picker.value = "";
    };
    this.element.onpaste = (event) => {
      // An office program copies a picture of its text along with the text.
      if (!event.clipboardData.getData("text/plain")) this.#take(event, event.clipboardData);
    };
    this.element.ondrop = (event) => this.#take(event, event.dataTransfer);
    this.element.ondragover = (event) => event.preventDefault();
    this.isBusy = false;
  }

  get message() {
    return { role: "user", content: this.#input.value, images: [...this.#images] };
  }

  set message({ content = "", images = [] }) {
    this.#input.value = content;
    this.#images = [...images];
    this.#showImages();
  }

  set isBusy(isBusy) {
    if (isBusy === this.#isBusy) return;
    this.#isBusy = isBusy;
    this.#go.ariaLabel = this.#go.title = isBusy ? "Stop" : "Send";
    fill(this.#go, icon(isBusy ? "stop" : "send"));
  }

  set takesImages(takesImages) {
    this.#attach.hidden = !takesImages;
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

  #take(event, { files }) {
    if (!files.length) return;
    event.preventDefault();
    this.#add([...files]);
  }

  async #add(files) {
    if (this.#attach.hidden) return this.showError("this model cannot see images; choose a vision model");
    this.showError();
    this.#reading += 1;
    for (const file of files) {
      await readImage(file).then((url) => this.#images.push(url), (error) => this.showError(error.message));
    }
    this.#reading -= 1;
    this.#showImages();
  }

  #showImages() {
    const remove = (at) => () => {
      this.#images.splice(at, 1);
      this.#showImages();
      this.focus();
    };
    const thumbnail = (src, at) =>
      h("span", {}, h("img", { src, alt: `Image ${at + 1}` }), iconButton("close", `Remove image ${at + 1}`, remove(at)));
    fill(this.#thumbnails, this.#images.map(thumbnail));
    this.#changed();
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
