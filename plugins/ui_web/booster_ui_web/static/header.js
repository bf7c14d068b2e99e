// What shows above every view: the key's button, and any pull that is running or unfinished.

import { button, fill, h, iconButton, keepingFocus } from "./dom.js";
import { keyButton } from "./key_button.js";
import { recall, remember } from "./preferences.js";
import { describePull, isActive, pulls, resumePull, showingFailure, titleOf } from "./pulls.js";

const strip = document.getElementById("pulling");
const [title, state, bar] = [h("a", { href: "#models" }), h("span.grow"), h("progress", { "aria-label": "Pull" })];
let shownSummary = "";

function showPulls() {
  const open = pulls.all.filter((pull) => pull.state !== "stored");
  // A hidden strip comes back when a pull begins, stops or fails.
  const summary = JSON.stringify(open.map((pull) => [pull.id, pull.state]));
  const pull = open.find(isActive) ?? open[0];
  const isHidden = !pull || summary === recall("pulls.hidden", "", "session");
  if (isHidden) shownSummary = "";
  if (isHidden) return fill(strip);

  title.textContent = titleOf(pull) + (open.length > 1 ? ` and ${open.length - 1} more` : "");
  state.textContent = describePull(pull);
  bar.hidden = !(pull.state === "running" && pull.total);
  if (!bar.hidden) bar.value = pull.done / pull.total;
  if (summary === shownSummary) return;
  shownSummary = summary;
  const hide = () => {
    remember("pulls.hidden", summary, "session");
    showPulls();
  };
  const resume = pull.state === "paused" && pull.reference && button("Resume", () => showingFailure(resumePull(pull)));
  const row = h("section.row", { "aria-label": "Unfinished pull" }, h("p.grow", {}, title, " ", state), bar, resume, iconButton("close", "Hide", hide));
  keepingFocus(strip, () => fill(strip, row));
}

document.getElementById("top").append(keyButton());
pulls.addEventListener("change", showPulls);
