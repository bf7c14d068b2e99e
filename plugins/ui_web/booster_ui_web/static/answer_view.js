// One answer: its reasoning, its text, and the figures under it.

import { tokensPerSecond } from "./answer.js";
import { copyButton, fill, h, iconButton, notice, pastNotice } from "./dom.js";
import * as format from "./format.js";
import { Markdown } from "./markdown.js";
import { findModel, shortName } from "./server.js";
import { versionSwitch } from "./version_switch.js";

const ENDS = new Map(Object.entries({ stopped: "Stopped", length: "Cut off at the token limit", unfinished: "Unfinished" }));
const MIN_PAUSE_MS = 100;
const MIN_TIMED_S = 0.01; // quicker than this, an answer came in one piece and has no speed

export class AnswerView {
  #text = new Markdown();
  #thoughts = new Markdown();
  #summary = h("summary", {}, "Reasoning");
  #fold = h("details.reasoning", { hidden: true }, this.#summary, this.#thoughts.element);
  #foot = h("div.foot");
  #shown = {};
  #timer = 0;
  #drawAtMs = 0;
  element = h("article.answer", { "aria-label": "Answer" }, this.#fold, this.#text.element, this.#foot);

  constructor(answer) {
    this.answer = answer;
    this.#fold.ontoggle = () => this.#showThoughts();
  }

  /** Schedules a redraw while streaming. The model may share these cores, so drawing gets 5% of the time at most. */
  showSoon(around = (draw) => draw()) {
    this.#timer ||= setTimeout(() => {
      this.#timer = 0;
      if (document.hidden) return;
      const began = performance.now();
      around(() => this.show({ isRunning: true }));
      const ended = performance.now();
      this.#drawAtMs = ended + Math.min(Math.max(MIN_PAUSE_MS, 19 * (ended - began)), 2000);
    }, this.#drawAtMs - performance.now());
  }

  show({ isRunning = false, waitsFor, onRegenerate, versions } = {}) {
    const { answer } = this;
    const { content, reasoning, ...facts } = answer;
    clearTimeout(this.#timer);
    this.#timer = 0;
    const errorNotice = this.#shown.isRunning ? notice : pastNotice; // only a new error scrolls into view
    if (this.#isNew("isRunning", isRunning)) {
      this.element.ariaBusy = String(isRunning);
      this.#shown = { isRunning }; // a finished answer is parsed once more from its start
    }
    if (this.#isNew("reasoning", reasoning)) {
      this.#fold.hidden = !reasoning;
      this.#showThoughts();
    }
    const summary = isRunning && !content ? "Reasoning…" : "Reasoning";
    if (this.#isNew("summary", summary)) this.#summary.textContent = summary;
    if (this.#isNew("content", content)) this.#text.show(content, { isGrowing: isRunning });
    if (isRunning) {
      waitsFor ??= findModel(answer.model)?.loaded ? "Waiting for the first token…" : "Loading the model…";
      const waiting = content || reasoning ? "" : waitsFor;
      if (this.#isNew("foot", waiting)) fill(this.#foot, h("span.waiting", {}, waiting));
    } else if (this.#isNew("foot", JSON.stringify([facts, Boolean(onRegenerate), versions]))) {
      const copy = copyButton("Copy answer", () => this.answer.content);
      const actions = h("span.actions", {}, copy, onRegenerate && iconButton("redo", "Regenerate", () => onRegenerate()));
      fill(this.#foot, answer.error && errorNotice(answer.error), h("div.figures", {}, versionSwitch(versions), actions, figures(answer)));
    }
    return this;
  }

  #showThoughts() {
    if (this.#fold.open) this.#thoughts.show(this.answer.reasoning, { isGrowing: this.#shown.isRunning });
  }

  #isNew(part, value) {
    const isNew = this.#shown[part] !== value;
    this.#shown[part] = value;
    return isNew;
  }
}

function figures({ usage, end, model, sampler, first_token_s: firstTokenS, dropped_messages: dropped, images_left_out: imagesLeftOut }) {
  const items = [ENDS.has(end) && h("span.warn", {}, ENDS.get(end))];
  if (usage?.output_tokens > 1 && usage.output_s >= MIN_TIMED_S) {
    const title = `${usage.output_tokens} tokens, timed in the browser from the first to the last`;
    items.push(h("strong", { title }, `${format.rate(tokensPerSecond(usage))} tokens/s`));
  }
  if (firstTokenS) items.push(h("span", {}, `${format.seconds(firstTokenS)} to first token`));
  if (usage) items.push(h("span", {}, `${format.count(usage.cached_tokens)} of ${format.count(usage.prompt_tokens)} cached`));
  if (usage?.context > 0) {
    const used = usage.prompt_tokens + usage.output_tokens;
    const meter = h("meter", { max: usage.context, value: used, high: 0.85 * usage.context, optimum: 0, "aria-hidden": "true" });
    items.push(h("span.row", {}, meter, `context ${format.count(used)} / ${format.count(usage.context)}`));
  }
  if (dropped) items.push(h("span.warn", {}, `${format.counted(dropped, "early message")} left out to fit`));
  if (imagesLeftOut) items.push(h("span.warn", {}, `${format.counted(imagesLeftOut, "image")} left out: this model reads text only`));
  return [...items, h("span.name", {}, [shortName(model), sampler].filter(Boolean).join(", "))];
}
