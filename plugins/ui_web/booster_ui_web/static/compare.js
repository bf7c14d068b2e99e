// One prompt on two models or samplers, under the same conditions: each is warmed up, and reuses no earlier work.

import { newAnswer, streamAnswer, warmUp } from "./answer.js";
import { AnswerView } from "./answer_view.js";
import { Composer } from "./composer.js";
import { isBlank, settingsFrom } from "./conversation.js";
import { announce, fill, h } from "./dom.js";
import { draft, keepDraft } from "./drafts.js";
import { seconds } from "./format.js";
import { recall, remember } from "./preferences.js";
import { chatModels, findModel, server } from "./server.js";
import { describeSettings, samplerFields, showModels, systemField } from "./settings.js";
import { verdict } from "./verdict.js";

export class Compare {
  #control;
  #inTurn = h("input", { type: "checkbox", checked: true });
  #verdict = h("p.card.verdict", { hidden: true });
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
    this.element = h("section.panel", {}, h("div.column.wide.stack", {}, h("h1", {}, "Compare"), this.#composer.element, inTurn, this.#verdict, sides));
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
    const describe = () => {
      summary.textContent = `Settings: ${describeSettings(settings).join(" · ") || "the server's own"}`;
    };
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
    return { name, settings, model, place, element: h("section.card.stack", { "aria-label": name }, model, fold, place) };
  }

  #showModels() {
    for (const { model, settings } of this.sides) showModels(model, settings);
    this.#composer.model = this.sides.map(({ settings }) => settings.model);
  }

  async #run(question) {
    const { signal } = (this.#control = new AbortController());
    const ranTogether = !this.#inTurn.checked;
    // If only one side saw the pictures, the two would not have the same prompt.
    const bothSee = this.sides.every(({ settings }) => findModel(settings.model)?.takes_images);
    const prompt = { ...question, images: bothSee ? question.images : [] };
    if (isBlank(prompt)) {
      return this.#composer.showError("To compare on a picture, choose a vision model for both sides.");
    }
    this.#composer.showError();
    this.#composer.isBusy = true;
    this.#verdict.hidden = true;
    const runs = this.sides.map((side) => new Run(side, prompt, signal));
    if (ranTogether) {
      for (const run of runs) await run.warmUp();
      // If both models do not fit at once, one waits here for the other's end and for its own loading.
      await Promise.all(runs.map((run) => run.stream({ countsWait: false })));
    } else {
      // The second model may take the first one's memory, so it loads only after the first has answered.
      for (const run of runs) {
        await run.warmUp();
        await run.stream({ countsWait: true });
      }
    }
    this.#composer.isBusy = false;
    const [result, ...details] = verdict(runs, { ranTogether });
    fill(this.#verdict, h("strong", {}, result), " ", details.join(" ")).hidden = false;
    announce(this.#verdict.textContent);
  }
}

/** One side's answer to one prompt, with the settings that the side had when the prompt was sent. */
class Run {
  #loading = h("p.muted");

  constructor({ name, settings, place }, prompt, signal) {
    Object.assign(this, { name, prompt, signal, settings: structuredClone(settings), answer: newAnswer(settings) });
    this.view = new AnswerView(this.answer).show({ isRunning: true, waitsFor: "Waiting for its turn…" });
    fill(place, this.view.element, this.#loading);
  }

  async warmUp() {
    const { model } = this.answer;
    this.view.show({ isRunning: true, waitsFor: findModel(model)?.loaded ? "Warming up…" : "Loading the model…" });
    const loadS = await warmUp(model, this.prompt, this.signal);
    if (loadS) this.#loading.textContent = `Loading the model took ${seconds(loadS)}, which is not counted.`;
  }

  async stream({ countsWait }) {
    this.view.show({ isRunning: true });
    await streamAnswer(this.answer, [this.prompt], this.settings, this.signal, () => this.view.showSoon(), { usesCache: false, countsWait });
    this.view.show();
  }
}
