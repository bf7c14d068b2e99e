// The settings with which a new chat starts. They change only when the user asks.

import { settingsFrom } from "./conversation.js";
import { forget, recall, remember } from "./preferences.js";
import { findModel } from "./server.js";

export const defaults = () => usable(recall("defaults"));

export const setDefaults = (settings) => remember("defaults", settings);

export const clearDefaults = () => forget("defaults");

/**
 * Version 1 of the page remembered the settings last touched, and gave them to every new chat.
 * Nobody chose them as defaults, so they are only offered, until the user takes or discards them.
 */
export const earlierSettings = () => usable(recall("settings"));

export const discardEarlierSettings = () => forget("settings");

/** The earlier settings lose their system text when the last conversation that has it is deleted. */
export function forgetEarlierSystem(deleted, remaining) {
  const { system } = deleted.settings;
  if (!system || system !== earlierSettings().system) return;
  if (!remaining.some(({ settings }) => settings.system === system)) remember("settings", { ...recall("settings"), system: "" });
}

/** A new chat does not start with a model that has been removed. */
function usable(kept) {
  const settings = settingsFrom(kept);
  if (!findModel(settings.model)) settings.model = "";
  return settings;
}
