// Puts the server's errors into the page's words. The server writes for programs and terminals: it
// names fields of the API and flags of the command line, where the page has labels and buttons.

import { count, fieldLabel } from "./format.js";

const LABELS = {
  temperature: "Temperature",
  top_p: "Top p",
  top_k: "Top k",
  min_p: "Min p",
  repetition_penalty: "Repetition penalty",
  max_tokens: "Token limit",
  seed: "Seed",
  reasoning_effort: "Reasoning",
};

// The first pattern that matches gives the whole message, from the groups that it captured.
const REWORDINGS = [
  [
    /^the prompt has (.*?)(\d+) tokens.*, but the context of (\d+) must hold/,
    (qualifier, tokens, context) =>
      `this message is too long for the model: with any files and system text it has ${qualifier}${count(tokens)} tokens, ` +
      `and the model's context of ${count(context)} must also hold the answer. Shorten it, or choose a model with a longer context.`,
  ],
  [
    /^the request body is larger than (.+?);/,
    (limit) => `this conversation is larger than the ${limit} that the server accepts. Remove a file or a picture, or start a new chat.`,
  ],
  [/^the model '(.+)' was not found; none is stored/, () => "there is no model yet. Get one under Models."],
  [/^the model '(.+)' was not found;/, (name) => `${name} is not on this server. Choose another model, or pull it under Models.`],
  [/^model '(.+)' not found; (?:stored|none)/, (name) => `${name} is not on this server any more.`],
  [/^(.+) is (an embedding|a reranking) model, but this needs a chat/, (name, kind) => `${name} is ${kind} model, and cannot chat. Choose another model.`],
  [/images cannot be used, as this model reads only text/, () => "this model reads only text. Remove the picture, or choose a model that takes images."],
  [/^messages\.\d+\.content\.\d+\.image_url[\w.]*: (.*)/s, (problem) => `a picture cannot be used: ${problem}`],
  [/^messages[\w.]*: (.*)/s, (problem) => `this conversation cannot be sent: ${problem}`],
  [/^unknown sampler '(.+)'; installed/, (name) => `the sampler ${name} is not installed. Choose another in the settings.`],
  [/^sampler '(.+?)': (\w+): (.*)/s, (name, option, problem) => settingProblem(`“${fieldLabel(option)}” of the sampler ${name}`, problem)],
  [new RegExp(`^(${Object.keys(LABELS).join("|")}): (.*)`, "s"), (field, problem) => settingProblem(`“${LABELS[field]}”`, problem)],
  [/^this key may use models but not change them/, () => "this key may use models but not change them. Switch to an admin key with the key button at the top."],
  [/^the queue is full/, () => "the server is too busy to take this now. Try again shortly."],
  [/^this key (?:has \d+ requests open|may make \d+ requests)/, () => "this key has sent too many requests. Try again shortly."],
  [/^cannot pull '(.+)': a server reads no local path/, (path) => `${path} is a path, and this page cannot read the server's files. Run “booster pull” with it on the server.`],
  [/^cannot pull '(.+)': give OWNER/, (name) => `${name} is not a model's name. Give OWNER/REPOSITORY, or paste the link of a model on Hugging Face.`],
];

// Advice that may end any message, and what it means to somebody at this page.
const ADVICE = [
  [/raise --memory-mb, or lower the context$/, "choose a smaller model, or start the server with a higher --memory-mb"],
  [/pull again to resume$/, "press Resume to go on"],
  [/\bset (HF_TOKEN|HF_ENDPOINT)\b/, "start the server with $1 set"],
  [/ \(HTTP 40[134]\)/, ""],
  [/pull with `insecure` or from ollama\+http:\/\/$/, "begin the name with ollama+http://"],
  [/is named hf\.co\/OWNER\/REPO$/, "is named OWNER/REPOSITORY"],
  [/`([^`]+)`/g, "“$1”"],
];

export function inPageWords(message) {
  for (const [pattern, reword] of REWORDINGS) {
    const found = message.match(pattern);
    if (found) return reword(...found.slice(1));
  }
  return ADVICE.reduce((text, [pattern, advice]) => text.replace(pattern, advice), message);
}

function settingProblem(setting, problem) {
  const plain = problem
    .replace("less than or equal to", "at most")
    .replace("greater than or equal to", "at least")
    .replace(/a valid integer(, got a number with a fractional part)?/, "a whole number")
    .replace("a valid number", "a number");
  return `the setting ${setting} ${plain}.`;
}
