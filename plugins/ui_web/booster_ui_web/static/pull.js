// The form that starts a pull.

import { fill, h, notice } from "./dom.js";
import { PullList } from "./pull_list.js";
import { pulls, startPull } from "./pulls.js";
import { hasFrontend } from "./server.js";

export function pullForm() {
  const example = "HuggingFaceTB/SmolLM2-360M-Instruct";
  const input = h("input", { required: true, placeholder: example, spellcheck: false, autocapitalize: "off" });
  input.pattern = ".*\\S.*";
  const [start, problem] = [h("button.primary", {}, "Pull"), h("div")];
  const orOllama = hasFrontend("ollama") ? ", or a name in Ollama's library such as qwen3:0.6b" : "";
  const hint = `OWNER/REPOSITORY on Hugging Face, with a type such as :Q8_0 if you like, or its link${orOllama}.`;
  const row = h("div.row.bottom", {}, h("label.field.grow", {}, "Model to pull", input), start);
  const form = h("form.card.stack", {}, row, h("p.muted", {}, hint), problem);
  form.onsubmit = async (event) => {
    event.preventDefault();
    fill(problem);
    try {
      await startPull(input.value.trim());
    } catch (error) {
      fill(problem, notice(error.message));
    }
  };
  // The name stays until its model has been found, so that a typing mistake can be corrected.
  let foundBefore = new Set();
  pulls.addEventListener("change", () => {
    const found = pulls.all.filter((pull) => pull.name && pull.state !== "failed");
    if (found.some((pull) => !foundBefore.has(pull.id) && pull.reference === input.value.trim())) input.value = "";
    foundBefore = new Set(found.map(({ id }) => id));
  });
  return h("div.stack", {}, form, new PullList().element);
}
