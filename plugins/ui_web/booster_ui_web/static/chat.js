// The chat view: which conversation is open, and what its controls do.

import { settingsChange } from "./changes.js";
import { Composer } from "./composer.js";
import { isWritten, newConversation, newQuestion, settingsFrom, titleOf } from "./conversation.js";
import { defaults, forgetEarlierSystem } from "./defaults.js";
import { announce, confirmed, download, fill, h, iconButton, showPageError } from "./dom.js";
import { draft, dropDraft, dropDraftsOf, editName, haveSameAttachments, keepDraft, restoreDraft } from "./drafts.js";
import { Library } from "./library.js";
import { forget, recall, remember } from "./preferences.js";
import { chatHash, currentRoute } from "./route.js";
import { server } from "./server.js";
import { showModels } from "./settings.js";
import { SettingsPanel } from "./settings_panel.js";
import { Sidebar } from "./sidebar.js";
import { Transcript } from "./transcript.js";
import { asMarkdown } from "./transfer.js";
import { takeTurn } from "./turn.js";
import { choicesFor, inForce } from "./versions.js";
import { welcome } from "./welcome.js";

export class Chat {
  #library = new Library();
  /** The open conversation. A new chat is not in the library until its first message is sent. */
  #current;
  /** The messages on the screen. They stay there even if another tab puts other versions in force. */
  #shown = [];
  #isEntered = false;
  #title = h("h2.open-title", { dir: "auto" });
  #model = h("select.model", { "aria-label": "Model" });
  #settings = new SettingsPanel({
    onChange: (settings) => this.#revise(this.#current, { settings }),
    onRename: (title) => this.#rename(this.#current, title),
    onSave: () => download("conversation.md", asMarkdown(this.#current, this.#shown), "text/markdown"),
  });
  #sidebar = new Sidebar(this.#library, {
    onOpen: (conversation, found) => this.#goTo(conversation, found),
    onRename: (conversation, title) => this.#rename(conversation, title),
    onDelete: (conversation) => this.#delete(conversation),
  });
  #transcript = new Transcript({
    onResend: (message, edited) => this.#resend(message, edited),
    onRegenerate: () => this.#regenerate(),
    onChoose: (id) => this.#choose(id),
    whenEmpty: () => welcome((settings) => this.#takeEarlierSettings(settings)),
  });
  #composer = new Composer({
    label: "Message",
    onSend: (message) => this.#send(message),
    onStop: () => this.#stop(),
    onChange: (message) => keepDraft(this.#draftName, message),
  });
  #pane = h("div.pane");
  #drawer = iconButton("list", "Conversations", () => this.#showDrawer(true), ".narrow");
  /** The view's link in the header, which leads back to the open conversation. */
  link = h("a", {}, "Chat");

  constructor() {
    const bar = h("div.bar", {}, this.#drawer, h("div.heading", {}, this.#title, this.#model), this.#settings.button);
    const shade = h("div.shade", { onclick: () => this.#showDrawer(false) });
    fill(this.#pane, bar, this.#settings.element, this.#transcript.element, this.#composer.element);
    this.element = h("section.chat", {}, this.#sidebar.element, shade, this.#pane);
    this.#model.onchange = () => this.#revise(this.#current, { settings: { model: this.#model.value } });
    matchMedia("(max-width: 46rem)").onchange = () => this.#showDrawer(false);
  }

  async start() {
    await this.#library.start((conversation) => this.#changed(conversation));
    if (this.#library.isComplete) dropDraftsOf((id) => !this.#library.find(id));
    this.#open(this.#library.find(recall("open", "", "session")), recall("last shown", "", "session"));
    // An address that names no conversation leaves the tab's own one open.
    const { view, id } = currentRoute();
    if (!id && ["", "chat"].includes(view)) history.replaceState(null, "", this.link.hash);
    server.addEventListener("models", () => this.#show());
    addEventListener("storage", () => this.#show()); // another tab may have changed the defaults
    server.addEventListener("chat", ({ detail: model }) => {
      forget("new chat", "session");
      this.#open();
      this.#revise(this.#current, { settings: { model } });
      location.hash = chatHash();
    });
  }

  enter({ id }) {
    this.#isEntered = true;
    if (id !== this.#storedId) {
      const conversation = this.#library.find(id);
      this.#open(conversation);
      if (id && !conversation) this.#composer.showError("That conversation was deleted, or is kept in another browser");
    }
    this.#showAddress();
    this.#transcript.scrollToEnd();
    this.#composer.focus();
  }

  leave() {
    this.#isEntered = false;
  }

  escape() {
    if (this.#pane.inert) this.#showDrawer(false);
    else if (this.#run) this.#stop();
    else if (this.#settings.isOpen) this.#settings.toggle();
  }

  get #storedId() {
    return this.#library.has(this.#current) ? this.#current.id : "";
  }

  get #draftName() {
    return this.#storedId || "new";
  }

  get #run() {
    return this.#library.running.get(this.#current);
  }

  /** Opens what the user chose in the list, as a new step in the browser's history. With no argument, that is a new chat. */
  #goTo(conversation, { messageId, match } = {}) {
    if (!conversation) forget("new chat", "session");
    const hash = chatHash(conversation?.id);
    if (hash !== location.hash) history.pushState(null, "", hash);
    // Opening it again would abandon a file that the composer is still reading.
    if (conversation === this.#current) this.#show(messageId);
    else this.#open(conversation, messageId);
    this.#showDrawer(false);
    this.#composer.focus();
    if (messageId) this.#transcript.reveal(messageId, match);
  }

  /** With no conversation, opens this tab's new chat: the defaults, or what the user has set in it so far. */
  #open(conversation, throughId) {
    const { title = "", settings = defaults() } = recall("new chat", {}, "session");
    this.#current = conversation ?? { ...newConversation(settingsFrom(settings)), title };
    this.#composer.message = draft(this.#draftName);
    this.#composer.showError();
    this.#transcript.clear();
    this.#shown = [];
    this.#show(throughId ?? this.#run?.answer.id);
    this.#transcript.scrollToEnd();
    this.#showDrawer(false);
    this.#composer.focus();
  }

  /** Shows the versions that lead to a message, and those in force after it. */
  #show(throughId = this.#shown.at(-1)?.id) {
    this.#shown = inForce(this.#current, throughId);
    remember("open", this.#current.id, "session");
    remember("last shown", this.#shown.at(-1)?.id ?? "", "session");
    this.#showHeading();
    this.#transcript.show(this.#current, this.#shown, this.#run?.answer);
    this.#composer.isBusy = Boolean(this.#run);
    this.#sidebar.show(this.#current);
    this.#showAddress();
  }

  #showHeading() {
    const { title, settings } = this.#current;
    this.#title.textContent = this.#title.title = title || "New chat";
    showModels(this.#model, settings);
    this.#composer.model = settings.model;
    this.#settings.show(this.#current);
  }

  #showAddress() {
    const hash = chatHash(this.#storedId);
    this.link.href = hash;
    if (this.#isEntered && hash !== location.hash) history.replaceState(null, "", hash);
  }

  #showDrawer(isOpen) {
    if (isOpen === this.#pane.inert) return;
    this.#pane.inert = isOpen;
    this.element.classList.toggle("drawer-open", isOpen);
    (isOpen ? this.#sidebar.newButton : this.#drawer).focus();
  }

  /** Changes a conversation's title or settings. */
  #revise(conversation, change) {
    this.#library.change(conversation, change);
    if (!this.#storedId && conversation === this.#current) this.#rememberNewChat();
    this.#showHeading();
  }

  #rememberNewChat() {
    const { title, settings } = this.#current;
    remember("new chat", { title, settings }, "session");
  }

  /** A blank title gives way to one from the first message. */
  #rename(conversation, title) {
    const otherwise = this.#library.has(conversation) ? titleOf(inForce(conversation)) || "Untitled" : "";
    this.#revise(conversation, { title: title.trim() || otherwise });
    this.#sidebar.show(this.#current);
  }

  #takeEarlierSettings(settings) {
    if (settings) this.#revise(this.#current, { settings: settingsChange(this.#current.settings, settings) });
    this.#show();
    this.#composer.focus();
  }

  #choose(id) {
    this.#library.change(this.#current, { chosen: choicesFor(this.#current, id) });
    this.#show(id);
  }

  #send(message) {
    this.#composer.message = {};
    dropDraft(this.#draftName);
    if (!this.#storedId) forget("new chat", "session");
    this.#answer(newQuestion(message, this.#shown.at(-1)?.id ?? null), () => {
      restoreDraft(this.#draftName, message);
      this.#composer.message = draft(this.#draftName);
    });
  }

  #regenerate() {
    if (this.#run) return this.#composer.showError("Stop the answer before you ask for another");
    this.#answer(this.#shown.at(-2));
  }

  /** An edit that changes nothing asks the same question again, and so makes a new version of its answer. */
  #resend(original, edited) {
    if (this.#run) return this.#composer.showError("Stop the answer before you resend");
    const name = editName(this.#current.id, original.id);
    const isSame = edited.content === original.content && haveSameAttachments(edited, original);
    dropDraft(name);
    this.#transcript.showEdit(original.id);
    this.#answer(isSame ? original : newQuestion(edited, original.parent), () => {
      keepDraft(name, edited);
      this.#transcript.showEdit(original.id);
    });
  }

  /**
   * Requests an answer. If nothing is generated, the turn is taken back and `onUndone` returns the text to the user.
   * In a conversation that is no longer open the turn stays instead, with its error, to be regenerated later.
   */
  async #answer(question, onUndone) {
    const [conversation, lastShownId] = [this.#current, this.#shown.at(-1)?.id];
    const { answer, undo } = await takeTurn(this.#library, conversation, question, {
      onStart: ({ id }) => {
        this.#composer.showError();
        this.#show(id);
        this.#transcript.scrollToEnd();
        this.#composer.focus();
      },
      onText: (answer) => this.#transcript.showMore(answer),
    });
    if (!this.#library.has(conversation)) return;
    if (conversation !== this.#current) {
      this.#sidebar.show(this.#current);
      if (answer.error) showPageError(`In “${conversation.title}”: ${answer.error}`);
      return;
    }
    if (isWritten(answer)) this.#show();
    else {
      this.#undo(undo);
      this.#show(lastShownId);
      onUndone?.();
      this.#composer.showError(answer.error);
    }
    if (!answer.error) announce(isWritten(answer) ? `Answer: ${answer.content.slice(0, 2000)}` : "Stopped");
  }

  /** A conversation whose only turn is taken back becomes the new chat again, with its settings. */
  #undo(change) {
    this.#library.change(this.#current, change);
    if (this.#current.messages.length) return;
    this.#library.remove(this.#current);
    this.#moveDraftToNewChat();
    this.#rememberNewChat();
  }

  #moveDraftToNewChat() {
    restoreDraft("new", draft(this.#current.id));
    dropDraft(this.#current.id);
  }

  #stop() {
    this.#run?.control.abort();
  }

  async #delete(conversation) {
    if (!(await confirmed("Delete this conversation?", `“${conversation.title}” and all its versions will be gone.`, "Delete"))) return;
    this.#library.remove(conversation);
    dropDraft(conversation.id);
    forgetEarlierSystem(conversation, this.#library.newestFirst);
    announce("Deleted");
    this.#changed(conversation);
  }

  /** Updates the view after a conversation was deleted, or was changed by another tab. */
  #changed(conversation) {
    const [isOpen, isDeleted] = [conversation === this.#current, !this.#library.has(conversation)];
    // What is being typed here is not lost because another tab deleted its conversation.
    if (isOpen && isDeleted) this.#moveDraftToNewChat();
    if (isDeleted) dropDraftsOf((id) => id === conversation.id);
    if (isOpen && isDeleted) this.#open();
    else if (isOpen || isDeleted) this.#show();
    else this.#sidebar.showSoon();
  }
}
