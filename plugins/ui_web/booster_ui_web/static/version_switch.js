// The buttons that step through the versions of a message.

import { h, iconButton } from "./dom.js";

/** `versions` is `{ at, count, onStep }`, and `onStep` gets -1 or 1. A message with one version has no switch. */
export function versionSwitch(versions) {
  if (!(versions?.count > 1)) return null;
  const { at, count, onStep } = versions;
  const stepper = (name, label, step) => {
    const isPossible = at + step >= 0 && at + step < count;
    // Unlike `disabled`, `aria-disabled` lets a button keep the focus at the first or last version.
    const element = iconButton(name, label, () => isPossible && onStep(step), `.${name}`);
    element.ariaDisabled = String(!isPossible);
    return element;
  };
  return h(
    "span.versions",
    { role: "group", "aria-label": `Version ${at + 1} of ${count}` },
    stepper("previous", "Previous version", -1),
    `${at + 1} / ${count}`,
    stepper("next", "Next version", 1),
  );
}
