// Learns what the server has, and offers the views that it can serve.

import { Chat } from "./chat.js";
import { Compare } from "./compare.js";
import { button, fill, h, notice, showPageError } from "./dom.js";
import { loadDrafts } from "./drafts.js";
import { Models } from "./models.js";
import { currentRoute } from "./route.js";
import { loadServerInfo, refreshModels, hasFrontend } from "./server.js";
import { Status } from "./status.js";

const [tabs, place] = ["tabs", "views"].map((id) => document.getElementById(id));
const views = new Map();
let current;

async function start() {
  try {
    await loadServerInfo();
  } catch (error) {
    if (error.status === 503) {
      setTimeout(start, 1000);
      return fill(place, h("p.welcome", {}, "Waiting for the server to load its models…"));
    }
    return fill(place, h("div.welcome", {}, notice(error.message, button("Try again", () => location.reload()))));
  }
  if (hasFrontend("openai")) {
    await loadDrafts();
    views.set("Chat", new Chat()).set("Compare", new Compare());
    await views.get("Chat").start();
  } else showPageError("To chat here, the server needs the OpenAI API: booster install openai");
  views.set("Models", new Models()).set("Status", new Status());
  fill(tabs, [...views].map(([name, view]) => view.link ?? h("a", { href: `#${name.toLowerCase()}` }, name)));
  fill(place, [...views.values()].map((view) => view.element));
  addEventListener("hashchange", route);
  addEventListener("keydown", ({ key, isComposing }) => {
    if (key === "Escape" && !isComposing && !document.querySelector("dialog")) current.escape?.();
  });
  // A model may have been pulled in a terminal meanwhile.
  addEventListener("focus", () => refreshModels({ mayAsk: false }).catch(() => {}));
  route();
}

function route() {
  const [links, address] = [[...tabs.children], currentRoute()];
  const chosen = links.find(({ text }) => text.toLowerCase() === address.view) ?? links[0];
  current?.leave?.();
  current = views.get(chosen.text);
  for (const link of links) link.ariaCurrent = link === chosen ? "page" : null;
  for (const view of views.values()) view.element.hidden = view !== current;
  // The conversation's title is left out, because the browser's history would keep it after the conversation is deleted.
  document.title = `${chosen.text} · Booster`;
  current.enter(address);
}

start();
