// Live plots of the server's load, with its hardware and plugins.

import { Activity, stateOf, totalsOf } from "./activity.js";
import { poll } from "./api.js";
import { fill, h, notice } from "./dom.js";
import * as format from "./format.js";
import { GAP_S, Plot } from "./plot.js";
import { server } from "./server.js";

const PATIENCE_MS = 3000; // the server itself waits up to a second for a model's process

const nowS = () => performance.now() / 1000;

export class Status {
  #activity = new Activity();
  #isOpen = false;
  #isWatching = false;
  #failure = ""; // why the last request failed, if it did
  #problem = h("div");
  #pods = h("ul.pods");
  #plots = [
    new Plot("Throughput", { output: "written", encoded: "embedded tokens/s" }, format.rate),
    new Plot("Queue", { running: "running", waiting: "waiting" }, format.count),
    new Plot("Cache hits", { cached: "cached", fresh: "fresh prompt tokens/s" }, format.count),
  ];
  #live = h(
    "div.stack",
    {},
    h("div.plots", {}, this.#plots.map((plot) => plot.element)),
    h("section.card.stack", { "aria-label": "Loaded models" }, h("h2", {}, "Loaded models"), this.#pods),
  );

  constructor() {
    const facts = h("div.sides.facts", {}, hardware(server.about), plugins(server.about));
    this.element = h("section.panel", {}, h("div.column.wide.stack", {}, h("h1", {}, "Status"), this.#problem, this.#live, facts));
    server.addEventListener("answer", () => this.#watch());
    document.addEventListener("visibilitychange", () => this.#isOpen && this.enter());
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
    const isWanted = () => (this.#isOpen && !document.hidden) || server.answering > 0;
    for (let goesOn = true; goesOn; ) {
      goesOn = isWanted();
      await this.#sample();
      if (this.#isOpen) this.#draw();
      await new Promise((resolve) => setTimeout(resolve, 1000));
      goesOn ||= isWanted();
    }
    this.#isWatching = false;
  }

  async #sample() {
    try {
      this.#activity.record((await poll("stats", PATIENCE_MS)).pods, nowS());
      this.#failure = "";
      fill(this.#problem);
    } catch (error) {
      if (error.message === this.#failure) return;
      this.#failure = error.message;
      fill(this.#problem, notice(error.message + this.#lastHeard()));
    }
  }

  #lastHeard() {
    if (this.#activity.sampledAtS === null) return "";
    const time = new Date(Date.now() - 1000 * (nowS() - this.#activity.sampledAtS));
    return ` (last heard at ${time.toLocaleTimeString()})`;
  }

  /** Figures are shown only while they are current. The lines of the past stay. */
  #draw() {
    const { points, pods, sampledAtS } = this.#activity;
    const isCurrent = !this.#failure && sampledAtS !== null && nowS() - sampledAtS < GAP_S;
    this.#live.classList.toggle("stale", Boolean(this.#failure));
    for (const plot of this.#plots) plot.show(points, nowS(), isCurrent);
    if (!isCurrent) fill(this.#pods, h("li.muted", {}, this.#failure ? "Not known, as the server gives no figures." : "Asking the server…"));
    else if (!pods.length) fill(this.#pods, h("li.muted", {}, "None. A model loads when it is first used."));
    else fill(this.#pods, pods.map(podRow));
  }
}

function podRow(pod) {
  const [state, colour] = stateOf(pod);
  return h("li", {}, h("strong", {}, pod.pod), " ", h(`span${colour}`, {}, state), h("p.muted", {}, totalsOf(pod)));
}

function card(title, rows) {
  const list = h("dl", {}, rows.map(([term, ...value]) => [h("dt", {}, term), h("dd", {}, value)]));
  return h("section.card.stack", {}, h("h2", {}, title), list);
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
  return card("Hardware", rows);
}

function plugins(about) {
  const row = ({ name, version, problems }) => [name, version, problems.map((text) => h("p.bad", {}, text))];
  return card("Plugins", about.plugins.map(row));
}
