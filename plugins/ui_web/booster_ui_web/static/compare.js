// One prompt on two models or samplers.

import { newAnswer, streamAnswer } from "./answer.js";
import { AnswerView } from "./answer_view.js";
import { Composer } from "./composer.js";
import { settingsFrom } from "./conversation.js";
import { announce, fill, h } from "./dom.js";
import { draft, keepDraft } from "./drafts.js";
import { recall, remember } from "./preferences.js";
import { chatModels, findModel, server } from "./server.js";
import { samplerFields, showModels, systemField } from "./settings.js";

export class Compare {
  #control;
  #inTurn = h("input", { type: "checkbox", checked: true });
  #composer = new Composer({
    label: "Prompt for both",
    onSend: (question) => this.#run(question),
    onStop: () => this.escape(),
    onChange: (message) => keepDraft("compare", message),
  });

  constructor() {
    // Two models if there are two, and else two samplers.
    const other = { model: chatModels()[1]?.name ?? "" };
    if (!other.model && server.about.samplers.some(({ name }) => name === "janus")) other.sampler = "janus";
    this.sides = [this.#side("Left", {}), this.#side("Right", other)];
    const inTurn = h("label.check", {}, this.#inTurn, "One after the other, so that neither slows the other down");
    const sides = h("div.sides", {}, this.sides.map((side) => side.element));
    this.element = h("section.panel", {}, h("div.column.wide.stack", {}, h("h1", {}, "Compare"), this.#composer.element, inTurn, sides));
    this.#composer.message = draft("compare");
    server.addEventListener("models", () => this.#showModels());
    this.#showModels();
  }

  enter() {
    this.#composer.focus();
  }

  escape() {
    this.#control?.abort();
  }

  #side(name, first) {
    const settings = settingsFrom(recall(`compare.${name}`, first));
    const summary = h("summary");
    const describe = () => (summary.textContent = `Settings${settings.sampler && `: ${settings.sampler}`}`);
    const changed = () => {
      remember(`compare.${name}`, settings);
      describe();
    };
    const [model, place] = [h("select.model", { "aria-label": "Model" }), h("div")];
    model.onchange = () => {
      settings.model = model.value;
      changed();
      this.#showModels();
    };
    describe();
    const fold = h("details", {}, summary, h("div.stack", {}, samplerFields(settings, changed), systemField(settings, changed)));
    return { settings, model, place, element: h("section.card.stack", { "aria-label": name }, model, fold, place) };
  }

  #showModels() {
    for (const { model, settings } of this.sides) showModels(model, settings);
    this.#composer.takesImages = this.sides.every(({ settings }) => findModel(settings.model)?.takes_images);
  }

  async #run(question) {
    const { signal } = (this.#control = new AbortController());
    this.#composer.isBusy = true;
    const runs = this.sides.map(({ settings, place }) => {
      const [chosen, view] = [structuredClone(settings), new AnswerView(newAnswer(settings))];
      fill(place, view.show({ isRunning: true, waitsFor: "Waiting for its turn…" }).element);
      return async () => {
        view.show({ isRunning: true });
        await streamAnswer(view.answer, [question], chosen, signal, () => view.showSoon());
        view.show();
      };
    });
    if (this.#inTurn.checked) for (const run of runs) await run();
    else await Promise.all(runs.map((run) => run()));
    this.#composer.isBusy = false;
    announce("Both answers have ended");
  }
}
