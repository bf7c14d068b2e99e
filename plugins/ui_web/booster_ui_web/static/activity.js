// Turns the server's running totals into rates, and each pod's state into words.

import { count, counted } from "./format.js";
import { GAP_S, SPAN_S } from "./plot.js";

export class Activity {
  /** One for each sample of the last two minutes. A sample after a gap has no rates. */
  points = [];
  pods = [];
  /** When the server last answered, in the seconds of `performance.now`. */
  sampledAtS = null;

  record(pods, timeS) {
    const sum = (read) => pods.reduce((total, pod) => total + read(pod), 0);
    const growth = (pod, field) => {
      const before = this.pods.find((other) => other.pod === pod.pod)?.[field] ?? 0;
      return pod[field] < before ? pod[field] : pod[field] - before; // a new worker counts from 0
    };
    const perSecond = (field) => sum((pod) => growth(pod, field)) / (timeS - this.sampledAtS);
    const point = { time_s: timeS, running: sum((pod) => pod.running), waiting: sum((pod) => pod.waiting) };
    if (this.sampledAtS !== null && timeS - this.sampledAtS < GAP_S) {
      point.output = perSecond("output_tokens");
      point.encoded = perSecond("encoded_tokens");
      point.cached = perSecond("cached_tokens");
      point.fresh = Math.max(perSecond("prompt_tokens") - point.cached, 0);
    }
    this.points = [...this.points.filter((each) => timeS - each.time_s <= SPAN_S), point];
    this.pods = pods;
    this.sampledAtS = timeS;
  }
}

/** A pod's state, and the class that colours it. */
export function stateOf(pod) {
  const queued = pod.waiting > 0 ? `; ${counted(pod.waiting, "request")} waiting` : "";
  if (pod.frozen) return [`Not responding${queued}`, ".bad"];
  if (pod.restarting) return [`Restarting after a crash${queued}`, ".bad"];
  const running = `${counted(pod.running, "request")} running`;
  if (pod.awaiting_load) return [`${pod.running ? `${running}; ` : ""}${counted(pod.awaiting_load, "request")} waiting for it to load`, ".warn"];
  if (pod.running || pod.waiting) return [running + queued, ".good"];
  return ["Idle", ""];
}

/** What a pod has done since it loaded, or "" if nothing. */
export function totalsOf(pod) {
  const share = (part, whole, text) => whole > 0 && `${count((100 * part) / whole)}% ${text}`;
  const totals = [
    pod.output_tokens > 0 && `${counted(pod.output_tokens, "token")} written`,
    pod.encoded_tokens > 0 && `${counted(pod.encoded_tokens, "token")} embedded or reranked`,
    share(pod.cached_tokens, pod.prompt_tokens, "of prompt tokens cached"),
    share(pod.accepted_tokens, pod.drafted_tokens, "of drafts accepted"),
    pod.restarts > 0 && counted(pod.restarts, "restart"),
  ];
  return totals.filter(Boolean).join(", ");
}
