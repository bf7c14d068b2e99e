// The form that downloads a model, through the Ollama API.

import { LOST, call, objects } from "./api.js";
import { button, fill, h, notice } from "./dom.js";
import { bytes } from "./format.js";
import { refreshModels } from "./server.js";

export function pullForm() {
  const example = "hf.co/HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0";
  const input = h("input", { required: true, placeholder: example, spellcheck: false, autocapitalize: "off" });
  const [start, state] = [h("button.primary", {}, "Pull"), h("div.stack")];
  const hint = "From Hugging Face as hf.co/OWNER/REPOSITORY, with :TYPE if you like, or by its Ollama name.";
  const row = h("div.row.bottom", {}, h("label.field.grow", {}, "Model to pull", input), start);
  const form = h("form.card.stack", {}, row, h("p.muted", {}, hint), state);
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (start.ariaDisabled) return;
    start.ariaDisabled = "true"; // a disabled button would drop the focus
    const control = new AbortController();
    const [bar, stage] = [h("progress.grow", { "aria-label": "Download" }), h("p.muted", {}, "Looking it up…")];
    const cancel = () => {
      control.abort();
      start.focus();
    };
    fill(state, h("div.row", {}, bar, button("Cancel", cancel)), stage);
    const name = input.value.trim();
    try {
      const warnings = await pull(name, control.signal, ({ status, total, completed = 0 }) => {
        if (total) Object.assign(bar, { max: total, value: completed });
        else bar.removeAttribute("value");
        stage.textContent = total > 1e6 ? `${status}: ${bytes(completed)} of ${bytes(total)}` : status;
      });
      fill(state, h("p", { role: "status" }, `${name} is stored.`), warnings.map((text) => h("p.warn", {}, text)));
      if (input.value.trim() === name) input.value = "";
      await refreshModels();
    } catch (error) {
      fill(state, !control.signal.aborted && notice(error.message));
    }
    start.ariaDisabled = null;
  };
  return form;
}

async function pull(model, signal, onStep) {
  for await (const step of objects(await call("api/pull", { body: { model }, signal }))) {
    if (step.status === "success") return step.warnings ?? [];
    onStep(step);
  }
  throw new Error(LOST);
}
