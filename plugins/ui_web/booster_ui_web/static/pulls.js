// The server's pulls, which go on without this page. `pulls` fires "change" when they change.

import { getJson, poll } from "./api.js";
import { announce, showPageError } from "./dom.js";
import { bytes, capitalised } from "./format.js";
import { mayChangeModels, refreshModels, server } from "./server.js";

const POLL_MS = 700;

export const pulls = Object.assign(new EventTarget(), { all: [], isStale: false });

export const isActive = ({ state }) => ["running", "stopping", "elsewhere"].includes(state);

export const titleOf = (pull) => pull.name ?? pull.reference;

export function describePull({ state, stage, done, total, counts_bytes: countsBytes, partial_bytes: partialBytes }) {
  const kept = partialBytes ? `, with ${bytes(partialBytes)} downloaded` : "";
  if (state === "stored") return "Stored";
  if (state === "paused") return `Paused${kept}`;
  if (state === "failed") return `The pull failed${kept}`;
  if (pulls.isStale) return "No news, as the server is not answering";
  if (state === "stopping") return `Stopping${kept}…`;
  if (state === "elsewhere") return `Being pulled by another program or key${kept}`;
  if (!stage) return "Looking it up…";
  if (!total) return `${capitalised(stage)}…`;
  // The figures come first, as a narrow screen cuts off the end.
  const share = countsBytes ? `${bytes(done)} of ${bytes(total)}` : `${Math.floor((100 * done) / total)}%`;
  return `${share}, ${stage}`;
}

let timer = 0;
let [asked, answered] = [0, 0];

/** Fetches the pulls, and again and again for as long as one is active. Never throws. */
export async function refreshPulls() {
  const turn = ++asked;
  let all = pulls.all;
  let isStale = false;
  try {
    all = mayChangeModels() ? (await poll("pulls")).pulls : [];
  } catch (error) {
    if (error.status === 403) all = [];
    else isStale = true;
  }
  if (turn < answered) return; // a later request has already been answered
  answered = turn;
  clearTimeout(timer);
  if (all.some(isActive)) timer = setTimeout(refreshPulls, POLL_MS);
  if (isStale === pulls.isStale && JSON.stringify(all) === JSON.stringify(pulls.all)) return;
  const wasActive = new Set(pulls.all.filter(isActive).map(({ id }) => id));
  const ended = all.filter((pull) => wasActive.has(pull.id) && !isActive(pull));
  Object.assign(pulls, { all, isStale });
  pulls.dispatchEvent(new Event("change"));
  for (const pull of ended) announce(`${titleOf(pull)}: ${describePull(pull)}`);
  if (wasActive.size > all.filter(isActive).length || ended.length) refreshModels({ mayAsk: false }).catch(() => {});
}

/** `reference` is what `booster pull` takes. */
export async function startPull(reference, name) {
  const pull = await getJson("pulls", { body: { model: reference, name: name ?? undefined } });
  // It is listed at once, so that its end is noticed even if that comes before the next listing.
  pulls.all = [...pulls.all.filter(({ id }) => id !== pull.id), pull];
  pulls.dispatchEvent(new Event("change"));
  await refreshPulls();
}

export const resumePull = (pull) => startPull(pull.reference, pull.name);

export const cancelPull = ({ id }) => getJson("pulls/cancel", { body: { id } }).finally(refreshPulls);

export const discardPull = ({ id }) => getJson("pulls/discard", { body: { id } }).finally(refreshPulls);

export const showingFailure = (promise) => promise.catch((error) => showPageError(error.message));

server.addEventListener("about", refreshPulls);
addEventListener("focus", refreshPulls); // another tab or a terminal may have started one
