// The model, system text and sampler of a conversation. A blank field leaves the server's own.

import { fill, h } from "./dom.js";
import { fieldLabel, firstLetters } from "./format.js";
import { chatModels, server, shortName } from "./server.js";

const STANDARD = {
  temperature: { title: "Temperature", minimum: 0, maximum: 2 },
  top_p: { title: "Top p", minimum: 0, maximum: 1 },
  top_k: { title: "Top k", minimum: 0, type: "integer" },
  min_p: { title: "Min p", minimum: 0, maximum: 1 },
  repetition_penalty: { title: "Repetition penalty", minimum: 0.01, maximum: 100 },
};
const ALWAYS = {
  max_tokens: { title: "Token limit", minimum: 1, type: "integer" },
  seed: { title: "Seed", type: "integer" },
};
const EFFORTS = ["none", "low", "medium", "high"];

const samplerOf = (settings) => server.about.samplers.find(({ name }) => name === settings.sampler);

/** The numbers that the chosen sampler obeys. Others are neither shown nor sent. */
function numbers(settings) {
  const honours = samplerOf(settings)?.honours;
  const obeyed = Object.entries(STANDARD).filter(([name]) => honours?.includes(name) ?? true);
  return [...obeyed, ...Object.entries(ALWAYS)];
}

export function samplingFields(settings) {
  const names = [...numbers(settings).map(([name]) => name), "reasoning_effort"];
  return {
    ...Object.fromEntries(names.map((name) => [name, settings.values[name]])),
    sampler: settings.sampler || undefined,
    sampler_options: Object.keys(settings.options).length ? settings.options : undefined,
  };
}

/** A phrase for each setting that a request will carry, such as "Temperature 1.7". The model is not among them. */
export function describeSettings(settings) {
  const { system, sampler, values, options } = settings;
  const phrases = [];
  if (system.trim()) phrases.push(`System text: ${shortened(system)}`);
  if (sampler) phrases.push(`Sampler ${sampler}`);
  for (const [name, value] of Object.entries(options)) {
    phrases.push(`${labelOf(name, samplerOf(settings)?.options.properties?.[name])} ${value}`);
  }
  for (const [name, schema] of [...numbers(settings), ["reasoning_effort", { title: "Reasoning" }]]) {
    if ((values[name] ?? null) !== null) phrases.push(`${schema.title} ${values[name]}`);
  }
  return phrases;
}

function shortened(text) {
  const letters = firstLetters(text.trim());
  return letters.length > 80 ? `${letters.slice(0, 80).join("")}…` : letters.join("");
}

const labelOf = (name, schema) => schema?.title ?? fieldLabel(name);

/** Fills a <select>. A model that has gone stays in it, so that none is swapped in unnoticed. */
export function showModels(select, settings) {
  const choices = chatModels().map(({ name }) => [name, shortName(name)]);
  if (settings.model && !choices.some(([name]) => name === settings.model)) {
    choices.push([settings.model, `${settings.model} (not on this server)`]);
  }
  fill(select, options(choices.length ? choices : [["", "No model yet"]], settings.model));
}

export function systemField(settings, onChange) {
  const input = h("textarea", { rows: 3, value: settings.system, placeholder: "The model's own" });
  input.oninput = () => {
    settings.system = input.value;
    onChange();
  };
  return h("label.field", {}, "System text", input);
}

export function samplerFields(settings, onChange) {
  const names = server.about.samplers.map(({ name }) => [name, name]);
  if (settings.sampler && !samplerOf(settings)) names.push([settings.sampler, `${settings.sampler} (not installed)`]);
  const sampler = h("select", {}, options([["", "Default"], ...names], settings.sampler));
  const efforts = [["", "Default"], ...EFFORTS.map((effort) => [effort, effort])];
  const effort = h("select", {}, options(efforts, settings.values.reasoning_effort));
  const rest = h("div.contents");

  function showRest() {
    const own = Object.entries(samplerOf(settings)?.options.properties ?? {});
    fill(
      rest,
      own.map(([name, schema]) => valueField(settings.options, name, schema, onChange)),
      numbers(settings).map(([name, schema]) => valueField(settings.values, name, schema, onChange)),
    );
  }

  sampler.onchange = () => {
    Object.assign(settings, { sampler: sampler.value, options: {} });
    showRest();
    onChange();
  };
  effort.onchange = () => {
    settings.values.reasoning_effort = effort.value || undefined;
    onChange();
  };
  showRest();
  return h("div.fields", {}, h("label.field", {}, "Sampler", sampler), rest, h("label.field", {}, "Reasoning", effort));
}

/** A text input, because type=number would turn a typo into a blank and so ignore it. */
function valueField(values, name, schema, onChange) {
  const isNumber = ["integer", "number", undefined].includes(schema.type);
  const input = h("input", { value: values[name] ?? "", placeholder: String(schema.default ?? "Default") });
  const [least, most] = [schema.minimum ?? schema.exclusiveMinimum, schema.maximum];
  if (least >= 0) input.inputMode = "decimal";
  input.title = [schema.description, least !== undefined && `From ${least}${most ? ` to ${most}` : ""}`].filter(Boolean).join(" ");
  input.oninput = () => {
    const text = input.value.trim();
    const number = isNumber ? Number(text.replace(/^(\d),(\d\d?)$/, "$1.$2")) : NaN;
    if (text) values[name] = Math.abs(number) <= Number.MAX_SAFE_INTEGER ? number : text;
    else delete values[name];
    input.ariaInvalid = String(Boolean(text) && isNumber && !(number >= (least ?? -Infinity) && number <= (most ?? Infinity)));
    onChange();
  };
  return h("label.field", {}, labelOf(name, schema), input);
}

function options(choices, chosen) {
  return choices.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
}
