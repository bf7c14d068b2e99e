// What a conversation shows before its first message.

import { discardEarlierSettings, earlierSettings, setDefaults } from "./defaults.js";
import { button, h } from "./dom.js";
import { findModel } from "./server.js";
import { describeWithModel } from "./settings_panel.js";
import { firstModels } from "./suggestions.js";

/** `onSettled` is called once the user has decided on the earlier settings, with them if they are to be used. */
export function welcome(onSettled) {
  const icon = h("img", { src: "ui/icon.svg", alt: "", width: 44 });
  if (!findModel()) return h("div.welcome.first", {}, icon, h("h1", {}, "Choose a first model"), firstModels());
  const hint = h("p", {}, "Conversations are kept in this browser.");
  return h("div.welcome", {}, icon, h("h1", {}, "What is on your mind?"), hint, offerEarlierSettings(onSettled));
}

function offerEarlierSettings(onSettled) {
  const settings = earlierSettings();
  const phrases = describeWithModel(settings);
  if (!phrases.length) return null;
  const settle = (chosen) => {
    discardEarlierSettings();
    onSettled(chosen);
  };
  const makeDefaults = () => {
    setDefaults(settings);
    settle(settings);
  };
  return h(
    "section.offer.stack",
    { "aria-label": "Earlier settings" },
    h("p", {}, "New chats no longer take over the settings that you last used. Yours were:"),
    h("div", {}, phrases.map((phrase) => h("div", { dir: "auto" }, phrase))),
    h("div.choices", {}, button("Keep as defaults", makeDefaults), button("Use in this chat", () => settle(settings)), button("Discard", () => settle())),
  );
}
