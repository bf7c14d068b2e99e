// The chat view: which conversation is open, and what its controls do.

import { Composer } from "./composer.js";
import { newConversation, settingsFrom, titleOf } from "./conversation.js";
import { announce, button, download, fill, h, iconButton, showPageError } from "./dom.js";
import { draft, restoreDraft, keepDraft } from "./drafts.js";
import { Library } from "./library.js";
import { recall, remember } from "./preferences.js";
import { findModel, server } from "./server.js";
import { samplerFields, showModels, systemField } from "./settings.js";
import { Sidebar } from "./sidebar.js";
import { Transcript } from "./transcript.js";
import { asMarkdown } from "./transfer.js";
import { isWritten, takeTurn } from "./turn.js";

export class Chat {
  #library = new Library();
  #current;
  #model = h("select.model", { "aria-label": "Model" });
  #settings = h("div.settings.stack", { hidden: true });
  #sidebar = new Sidebar({
    library: this.#library,
    onOpen: (conversation) => this.#open(conversation),
    onDelete: (conversation) => this.#delete(conversation),
  });
  #transcript = new Transcript({
    onResend: (at, question) => this.#resend(at, question),
    onRegenerate: () => this.#answer(this.#current.messages.slice(0, -1)),
  });
  #composer = new Composer({
    label: "Message",
    onSend: (question) => this.#send(question),
    onStop: () => this.#stop(),
    onChange: (message) => keepDraft(this.#draftName(this.#current), message),
  });
  #gear = iconButton("settings", "Settings", () => this.#toggleSettings());
  #pane = h("div.pane");
  #drawer = iconButton("list", "Conversations", () => this.#showDrawer(true), ".narrow");

  constructor() {
    this.#gear.ariaExpanded = "false";
    const bar = h("div.bar", {}, this.#drawer, this.#model, this.#gear);
    const shade = h("div.shade", { onclick: () => this.#showDrawer(false) });
    fill(this.#pane, bar, this.#settings, this.#transcript.element, this.#composer.element);
    this.element = h("section.chat", {}, this.#sidebar.element, shade, this.#pane);
    this.#model.onchange = () => {
      this.#current.settings.model = this.#model.value;
      this.#settingsChanged();
      this.#showModel();
    };
    matchMedia("(max-width: 46rem)").onchange = () => this.#showDrawer(false);
  }

  async start() {
    await this.#library.start((conversation) => this.#changed(conversation));
    this.#open(this.#library.find(recall("open", "", "session")));
    server.addEventListener("models", () => {
      this.#showModel();
      if (!this.#current.messages.length) this.#show();
    });
  }

  enter() {
    this.#transcript.scrollToEnd();
    this.#composer.focus();
  }

  escape() {
    if (this.#pane.inert) this.#showDrawer(false);
    else if (this.#library.running.has(this.#current)) this.#stop();
    else if (!this.#settings.hidden) this.#toggleSettings();
  }

  /** Opens a conversation. With no argument, starts a new one with the settings last chosen. */
  #open(conversation) {
    const settings = settingsFrom(recall("settings"));
    if (!findModel(settings.model)) settings.model = "";
    this.#current = conversation ?? newConversation(settings);
    this.#composer.message = draft(this.#draftName(this.#current));
    this.#composer.showError();
    this.#transcript.clear();
    this.#showSettings();
    this.#show();
    this.#showDrawer(false);
    this.#composer.focus();
  }

  #show() {
    const isRunning = this.#library.running.has(this.#current);
    remember("open", this.#current.id, "session");
    this.#transcript.show(this.#current.messages, isRunning, welcome);
    this.#composer.isBusy = isRunning;
    this.#sidebar.show(this.#current);
  }

  #showSettings() {
    const conversation = this.#current;
    const changed = () => this.#settingsChanged();
    const save = () => download("conversation.md", asMarkdown(conversation), "text/markdown");
    const title = h("input", { value: conversation.title, placeholder: "From the first message" });
    title.oninput = () => {
      conversation.title = title.value.trim() || titleOf(conversation.messages);
      changed();
      this.#sidebar.show(conversation);
    };
    fill(
      this.#settings,
      systemField(conversation.settings, changed),
      samplerFields(conversation.settings, changed),
      h("div.row.bottom", {}, h("label.field.grow", {}, "Title", title), button("Save as Markdown", save)),
    );
    this.#showModel();
  }

  #showModel() {
    showModels(this.#model, this.#current.settings);
    this.#composer.takesImages = findModel(this.#current.settings.model)?.takes_images;
  }

  #toggleSettings() {
    this.#gear.ariaExpanded = String(this.#settings.hidden);
    this.#settings.hidden = !this.#settings.hidden;
    this.#gear.focus();
  }

  #showDrawer(isOpen) {
    if (isOpen === this.#pane.inert) return;
    this.#pane.inert = isOpen;
    this.element.classList.toggle("drawer-open", isOpen);
    (isOpen ? this.#sidebar.newButton : this.#drawer).focus();
  }

  #settingsChanged() {
    remember("settings", this.#current.settings);
    if (this.#library.has(this.#current)) this.#library.save(this.#current);
  }

  #draftName(conversation) {
    return this.#library.has(conversation) ? conversation.id : "new";
  }

  #restoreDraft(conversation, question) {
    const name = this.#draftName(conversation);
    if (name === "new") {
      // While the conversation awaited its first answer, its draft was stored under its id.
      restoreDraft(name, draft(conversation.id));
      keepDraft(conversation.id);
    }
    restoreDraft(name, question);
    if (name === this.#draftName(this.#current)) this.#composer.message = draft(name);
  }

  async #send(question) {
    const conversation = this.#current;
    this.#composer.message = {};
    if (!(await this.#answer([...conversation.messages, question]))) this.#restoreDraft(conversation, question);
  }

  async #resend(at, question) {
    const conversation = this.#current;
    if (this.#library.running.has(conversation)) return this.#composer.showError("stop the answer before you resend");
    // An edit is saved only once its answer has text. If the page closes earlier, keep the edit as a draft.
    const rescue = () => isWritten(conversation.messages.at(-1)) || this.#restoreDraft(conversation, question);
    addEventListener("pagehide", rescue);
    const isSettled = await this.#answer([...conversation.messages.slice(0, at), question]);
    removeEventListener("pagehide", rescue);
    if (isSettled) return;
    if (conversation === this.#current) this.#transcript.edit(at, question.content);
    else this.#restoreDraft(conversation, question);
  }

  /** Requests an answer. Resolves to false if nothing was generated, and the conversation is unchanged. */
  async #answer(messages) {
    const conversation = this.#current;
    const { answer, title, isDeleted } = await takeTurn(this.#library, conversation, messages, {
      onStart: () => {
        this.#composer.showError();
        this.#showSettings();
        this.#show();
        this.enter();
      },
      onText: () => conversation === this.#current && this.#transcript.showMore(),
    });
    if (isDeleted) return true;
    if (conversation === this.#current) {
      this.#show();
      if (!isWritten(answer)) this.#composer.showError(answer.error);
      if (!answer.error) announce(isWritten(answer) ? `Answer: ${answer.content.slice(0, 2000)}` : "Stopped");
    } else {
      this.#sidebar.show(this.#current);
      if (answer.error) showPageError(`in “${title}”: ${answer.error}`);
    }
    return isWritten(answer);
  }

  #stop() {
    this.#library.running.get(this.#current)?.abort();
  }

  #delete(conversation) {
    if (!confirm(`Delete “${conversation.title}”?`)) return;
    this.#library.remove(conversation);
    keepDraft(conversation.id);
    const last = settingsFrom(recall("settings"));
    if (this.#wasLastWithSystem(conversation, last.system)) remember("settings", { ...last, system: "" });
    this.#changed(conversation);
  }

  /** Whether a deleted conversation was the last to have this system text. */
  #wasLastWithSystem(deleted, system) {
    return system === deleted.settings.system && !this.#library.newestFirst.some(({ settings }) => settings.system === system);
  }

  /** A deleted conversation that is not open may have left a draft, and its system text in a new chat. */
  #dropTraces(deleted) {
    keepDraft(deleted.id);
    const { settings } = this.#current;
    // If the text is still remembered, the conversation went only because its first message failed.
    if (!this.#wasLastWithSystem(deleted, settings.system) || settings.system === settingsFrom(recall("settings")).system) return;
    settings.system = "";
    this.#showSettings();
  }

  /** Updates the view after a conversation was deleted, or was changed by another tab. */
  #changed(conversation) {
    if (conversation !== this.#current && !this.#library.has(conversation)) this.#dropTraces(conversation);
    if (conversation !== this.#current) return this.#sidebar.show(this.#current);
    if (!this.#library.has(conversation)) {
      restoreDraft("new", draft(conversation.id));
      keepDraft(conversation.id);
      return this.#open();
    }
    keepDraft(conversation.id, this.#composer.message); // the conversation may have a new id
    this.#showSettings();
    this.#show();
  }
}

function welcome() {
  const hint = findModel()
    ? "Conversations are kept in this browser."
    : ["There is no chat model yet. Get one under ", h("a", { href: "#models" }, "Models"), "."];
  return h("div.welcome", {}, h("img", { src: "ui/icon.svg", alt: "", width: 44 }), h("h1", {}, "What is on your mind?"), h("p", {}, hint));
}
