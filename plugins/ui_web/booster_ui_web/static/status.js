// Live plots of the server's load, with its hardware and plugins.

import { getJson } from "./api.js";
import { button, fill, h, notice } from "./dom.js";
import * as format from "./format.js";
import { currentKey, forgetKey } from "./key.js";
import { Plot, SPAN_S } from "./plot.js";
import { server } from "./server.js";

export class Status {
  #points = [];
  #last = null;
  #isOpen = false;
  #isWatching = false;
  #problem = h("div");
  #totals = h("p.muted");
  #plots = [
    new Plot("Throughput", { output: "written tokens/s" }, format.rate),
    new Plot("Queue", { running: "running", waiting: "waiting" }, format.count),
    new Plot("Cache hits", { cached: "cached", fresh: "fresh prompt tokens/s" }, format.count),
  ];

  constructor() {
    const plots = h("div.plots", {}, this.#plots.map((plot) => plot.element));
    const facts = h("div.sides.facts", {}, hardware(server.about), plugins(server.about));
    this.element = h("section.panel", {}, h("div.column.wide.stack", {}, h("h1", {}, "Status"), this.#problem, plots, this.#totals, facts));
    server.addEventListener("answer", () => this.#watch());
    document.addEventListener("visibilitychange", () => this.#isOpen && this.#watch());
  }

  enter() {
    this.#isOpen = true;
    this.#draw();
    this.#watch();
  }

  leave() {
    this.#isOpen = false;
  }

  /** Polls the stats while this view is open, and around each of this page's answers so that the plots show them. */
  async #watch() {
    if (this.#isWatching) return;
    this.#isWatching = true;
    for (let goesOn = true; goesOn; ) {
      goesOn = (this.#isOpen && !document.hidden) || server.answering > 0;
      try {
        this.#record((await getJson("stats", { mayAsk: false })).pods);
        fill(this.#problem);
      } catch (error) {
        if (!this.#problem.textContent) fill(this.#problem, notice(error.message));
      }
      if (this.#isOpen) this.#draw();
      await new Promise((resolve) => setTimeout(resolve, 1000));
      goesOn ||= (this.#isOpen && !document.hidden) || server.answering > 0;
    }
    this.#isWatching = false;
  }

  #record(pods) {
    const [timeS, last] = [performance.now() / 1000, this.#last];
    const sum = (read) => pods.reduce((total, pod) => total + read(pod), 0);
    const perSecond = (field) =>
      sum((pod) => {
        const before = last.pods.find((other) => other.pod === pod.pod)?.[field] ?? 0;
        return pod[field] - (pod[field] < before ? 0 : before); // a new worker counts from 0
      }) / (timeS - last.timeS);
    if (last && timeS - last.timeS < 5) {
      const [output, cached] = [perSecond("output_tokens"), perSecond("cached_tokens")];
      const [running, waiting] = [sum((pod) => pod.running), sum((pod) => pod.waiting)];
      const fresh = Math.max(perSecond("prompt_tokens") - cached, 0);
      this.#points.push({ time_s: timeS, output, running, waiting, cached, fresh });
    }
    this.#points = this.#points.filter((point) => timeS - point.time_s <= SPAN_S);
    this.#last = { timeS, pods };
    const total = (field) => sum((pod) => pod[field]);
    const share = (part, whole, text) => total(whole) > 0 && `${format.count((100 * total(part)) / total(whole))}% ${text}`;
    const totals = [
      `${format.counted(total("output_tokens"), "token")} written`,
      share("cached_tokens", "prompt_tokens", "of prompt tokens cached"),
      share("accepted_tokens", "drafted_tokens", "of drafts accepted"),
      format.counted(total("restarts"), "restart"),
    ];
    this.#totals.textContent = `Since the models loaded: ${totals.filter(Boolean).join(", ")}.`;
  }

  #draw() {
    for (const plot of this.#plots) plot.show(this.#points, performance.now() / 1000);
  }
}

function card(title, rows, ...more) {
  const list = h("dl", {}, rows.map(([term, ...value]) => [h("dt", {}, term), h("dd", {}, value)]));
  return h("section.card.stack", {}, h("h2", {}, title), list, more);
}

function hardware({ hardware: machine, version }) {
  const gpus = machine.gpus.map((gpu) => ["GPU", gpu.name, gpu.memory_bytes && `, ${format.bytes(gpu.memory_bytes)}`]);
  const rows = [
    ["Processor", machine.cpu_name || machine.architecture],
    ["Cores", format.count(machine.cores)],
    ["Memory", format.bytes(machine.memory_bytes)],
    ...(gpus.length ? gpus : [["GPU", "None"]]),
    ["System", `${machine.os} on ${machine.architecture}`],
    ["Booster", version],
  ];
  const leave = () => {
    forgetKey();
    location.reload();
  };
  return card("Hardware", rows, currentKey() && h("div", {}, button("Forget my key", leave)));
}

function plugins(about) {
  const row = ({ name, version, problems }) => [name, version, problems.map((text) => h("p.bad", {}, text))];
  return card("Plugins", about.plugins.map(row));
}
