// What the server has. Views listen for "models" to follow its list, and "answer" as one begins.

import { getJson } from "./api.js";

export const server = Object.assign(new EventTarget(), { about: null, models: [], answering: 0 });

export async function learnServer() {
  server.about = await getJson("about");
  await refreshModels();
}

let [asked, learnt] = [0, 0];

export async function refreshModels(options) {
  const turn = ++asked;
  const { models } = await getJson("stored", options);
  if (turn < learnt) return; // a later list has overtaken it
  learnt = turn;
  if (JSON.stringify(models) === JSON.stringify(server.models)) return;
  server.models = models;
  server.dispatchEvent(new Event("models"));
}

export const speaks = (frontend) => server.about.frontends.includes(frontend);

export const chatModels = () => server.models.filter((model) => model.task === "generate");

/** Without its owner, unless that is what tells two apart. */
export function shortName(name = "") {
  const short = (text) => text.split("/").at(-1);
  const title = server.models.find((model) => model.name === name)?.title ?? name;
  return server.models.some((other) => other.name !== name && short(other.title) === short(title)) ? name : short(title);
}

/** With no name, the server's default. */
export const findModel = (name) => chatModels().find((model) => !name || model.name === name);
