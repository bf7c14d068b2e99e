// What attached files cost in tokens, by the tokenizer of each model that will read them.

import { getJson } from "./api.js";
import { asPrompt } from "./attachments.js";
import { count, counted } from "./format.js";
import { findModel, shortName } from "./server.js";

const TIGHT_SHARE = 0.85; // of the context

export class TokenCosts {
  /** For each file, maps a model's name to { tokens, context }, to { error }, or while it is counted to {}. */
  #known = new WeakMap();
  #onCounted;

  constructor(onCounted) {
    this.#onCounted = onCounted;
  }

  /** Asks the server for each count that is not known yet, or that failed. This loads the models. */
  update(files, models) {
    for (const file of files) {
      if (!this.#known.has(file)) this.#known.set(file, new Map());
      for (const model of models) {
        const cost = this.#cost(file, model);
        if (!cost || cost.error) this.#count(file, model);
      }
    }
  }

  /** A file's cost in a few words. Where the models differ, it is the highest. */
  label(file, models) {
    const costs = models.map((model) => this.#cost(file, model) ?? {});
    if (!costs.length || costs.some((cost) => cost.error)) return "not counted";
    if (costs.some((cost) => cost.tokens === undefined)) return "counting tokens…";
    return counted(Math.max(...costs.map((cost) => cost.tokens)), "token");
  }

  /** A sentence if the files do not fit a model's context, nearly fill it, or could not be counted. */
  warning(files, model) {
    const costs = files.map((file) => this.#cost(file, model) ?? {});
    const failed = costs.find((cost) => cost.error);
    if (failed) return `The tokens could not be counted: ${failed.error}`;
    if (!costs.length || costs.some((cost) => cost.tokens === undefined)) return "";
    const tokens = costs.reduce((sum, cost) => sum + cost.tokens, 0);
    const { context } = costs.at(-1);
    if (!context || tokens <= TIGHT_SHARE * context) return "";
    const subject = files.length > 1 ? "These files" : "This file";
    const room = `the context of ${shortName(model)}`;
    if (tokens < context) return `${subject} will leave only ${counted(context - tokens, "token")} of ${room} for the conversation.`;
    // With this policy the server may go past the context, by an amount that it does not publish.
    const verb = findModel(model)?.overflow === "expand" ? "may" : "will";
    return `${subject} ${verb} not fit: ${count(tokens)} tokens, and ${room} holds ${count(context)}. Attach less, or choose a model with a larger context.`;
  }

  #cost(file, model) {
    return this.#known.get(file)?.get(model);
  }

  async #count(file, model) {
    const costs = this.#known.get(file);
    costs.set(model, {});
    try {
      const answer = await getJson("tokenize", { body: { model, content: asPrompt(file) }, mayAsk: false });
      costs.set(model, { tokens: answer.count, context: answer.max_model_len });
    } catch (error) {
      costs.set(model, { error: error.message });
    }
    this.#onCounted();
  }
}
