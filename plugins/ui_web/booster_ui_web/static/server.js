// The server's plugins and models.
//
// It fires "about" when it has learnt what the server has and what the key may do, and "models" when
// that list changes. Views fire "answer" on it when an answer begins, and "chat" to start a chat
// with the model that the event's `detail` names.

import { getJson } from "./api.js";
import { keyEvents } from "./key.js";

export const server = Object.assign(new EventTarget(), { about: null, models: [], answering: 0 });

export async function loadServerInfo() {
  server.about = await getJson("about");
  await refreshModels();
  server.dispatchEvent(new Event("about"));
}

// Another key may have other rights. If this fails, so does the user's next request, which says why.
keyEvents.addEventListener("change", () => server.about && loadServerInfo().catch(() => {}));

let [asked, answered] = [0, 0];

export async function refreshModels(options) {
  const turn = ++asked;
  const { models } = await getJson("stored", options);
  if (turn < answered) return; // a later request has already been answered
  answered = turn;
  if (asShown(models) === asShown(server.models)) return;
  server.models = models;
  server.dispatchEvent(new Event("models"));
}

/** The time at which a model unloads differs a little in every answer, but shows only to the minute. */
function asShown(models) {
  return JSON.stringify(models, (field, value) => (field === "expires" && value ? Math.floor(value / 60) : value));
}

export const hasFrontend = (frontend) => server.about.frontends.includes(frontend);

export const mayChangeModels = () => Boolean(server.about?.may_change_models);

export const startChat = (name) => server.dispatchEvent(new CustomEvent("chat", { detail: name }));

export const chatModels = () => server.models.filter((model) => model.task === "generate");

/** A model's title without its owner, unless the owner is needed to tell two models apart. */
export function shortName(name = "") {
  const short = (text) => text.split("/").at(-1);
  const title = server.models.find((model) => model.name === name)?.title ?? name;
  return server.models.some((other) => other.name !== name && short(other.title) === short(title)) ? name : short(title);
}

/** Finds a chat model by name. With no name, returns the server's default. */
export const findModel = (name) => chatModels().find((model) => !name || model.name === name);
