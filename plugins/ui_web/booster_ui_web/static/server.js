// The server's plugins and models. It fires "models" when that list changes, and "answer" when an answer begins.

import { getJson } from "./api.js";

export const server = Object.assign(new EventTarget(), { about: null, models: [], answering: 0 });

export async function loadServerInfo() {
  server.about = await getJson("about");
  await refreshModels();
}

let [asked, answered] = [0, 0];

export async function refreshModels(options) {
  const turn = ++asked;
  const { models } = await getJson("stored", options);
  if (turn < answered) return; // a later request has already been answered
  answered = turn;
  if (JSON.stringify(models) === JSON.stringify(server.models)) return;
  server.models = models;
  server.dispatchEvent(new Event("models"));
}

export const hasFrontend = (frontend) => server.about.frontends.includes(frontend);

export const chatModels = () => server.models.filter((model) => model.task === "generate");

/** A model's title without its owner, unless the owner is needed to tell two models apart. */
export function shortName(name = "") {
  const short = (text) => text.split("/").at(-1);
  const title = server.models.find((model) => model.name === name)?.title ?? name;
  return server.models.some((other) => other.name !== name && short(other.title) === short(title)) ? name : short(title);
}

/** Finds a chat model by name. With no name, returns the server's default. */
export const findModel = (name) => chatModels().find((model) => !name || model.name === name);
