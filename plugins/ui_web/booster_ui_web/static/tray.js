// The pictures and files of a message that is being written, with their cost and what stands in their way.

import { fileChips, thumbnails } from "./attachments.js";
import { readAttachments } from "./documents.js";
import { fill, h } from "./dom.js";
import { counted } from "./format.js";
import { findModel } from "./server.js";
import { TokenCosts } from "./token_costs.js";

export class Tray {
  images = [];
  files = [];
  #modelNames = [];
  /** The choices of files that are still being read for this message, each a list. */
  #reading = new Set();
  #costs = new TokenCosts(() => this.#showCosts());
  #costLabels = new Map();
  #attached = h("div");
  #notes = h("div.notes", { "aria-live": "polite" });
  element = h("div", {}, this.#attached, this.#notes);

  constructor({ onChange, onRemove, onError }) {
    Object.assign(this, { onChange, onRemove, onError });
    // Counting loads a model, so it waits until the files are in view.
    new IntersectionObserver(() => this.#countOnceInView()).observe(this.element);
  }

  get isReading() {
    return this.#reading.size > 0;
  }

  set models(names) {
    this.#modelNames = names;
    this.#countOnceInView();
  }

  /** Takes another message's attachments. Files that are still being read were not meant for that one. */
  replace(images, files) {
    this.images = [...images];
    this.files = [...files];
    this.#reading.clear();
    this.#show();
  }

  async add(chosen) {
    if (!chosen.length) return;
    const attached = [this.images, this.files, ...this.#reading].flat().length;
    this.#reading.add(chosen);
    this.onError();
    this.#showCosts();
    const read = await readAttachments(chosen, { takesImages: this.#takesImages(), attached });
    if (!this.#reading.delete(chosen)) {
      return this.onError(`The message changed while ${nameOf(chosen)} was being read. Attach it again.`);
    }
    this.images.push(...read.images);
    for (const file of read.files) {
      const isAttached = this.files.some(({ name, text }) => name === file.name && text === file.text);
      if (!isAttached) this.files.push(file);
    }
    if (read.errors.length) this.onError(read.errors.join(" "));
    this.#show();
    this.onChange();
  }

  /** The names of the chosen models that the server has. */
  #models() {
    const names = this.#modelNames.map((name) => findModel(name)?.name);
    return [...new Set(names.filter(Boolean))];
  }

  #takesImages() {
    return this.#modelNames.every((name) => findModel(name)?.takes_images);
  }

  #show() {
    const removeFrom = (list) => (at) => {
      list.splice(at, 1);
      this.#show();
      this.onChange();
      this.onRemove();
    };
    this.#costLabels = new Map(this.files.map((file) => [file, h("span")]));
    const chips = fileChips(this.files, { onRemove: removeFrom(this.files), detailOf: (file) => this.#costLabels.get(file) });
    fill(this.#attached, thumbnails(this.images, { onRemove: removeFrom(this.images) }), chips);
    this.#countOnceInView();
  }

  #countOnceInView() {
    // A caller may set the message and its model one after the other.
    queueMicrotask(() => {
      if (this.element.offsetParent) this.#costs.update(this.files, this.#models());
      this.#showCosts();
    });
  }

  #showCosts() {
    const models = this.#models();
    for (const [file, label] of this.#costLabels) label.textContent = this.#costs.label(file, models);
    const warnings = models.map((model) => this.#costs.warning(this.files, model));
    if (this.images.length && !this.#takesImages()) warnings.push(`The ${this.images.length > 1 ? "pictures" : "picture"} will be left out. Only a vision model can see images.`);
    const reading = [...this.#reading].map((chosen) => h("p.muted", {}, `Reading ${nameOf(chosen)}…`));
    const notes = [...reading, ...warnings.filter(Boolean).map((text) => h("p.warn", {}, text))];
    // A screen reader speaks the notes again whenever they are replaced.
    if (notes.map((note) => note.textContent).join("") !== this.#notes.textContent) fill(this.#notes, notes);
  }
}

const nameOf = (chosen) => (chosen.length > 1 ? `a set of ${counted(chosen.length, "file")}` : chosen[0].name);
