// The text of a PDF. This module and its library, which is large, load with the first PDF.

import { count } from "./format.js";
import { getDocument, VerbosityLevel } from "./vendor/pdf/pdf.js";
// The page's policy allows no Worker. Once this is imported, PDF.js runs its worker's code on this thread.
import "./vendor/pdf/worker.js";

const MAX_PAGES = 2000;
const PAUSE_EVERY_MS = 50;
const NO_TEXT = "[This page has no text. It may be a scan or a picture.]";

/** Resolves to { text, pages }. An error's message is worded to follow the file's name. */
export async function pdfText(data, maxCharacters) {
  const missingMaps = [];
  const task = getDocument({
    data,
    BinaryDataFactory: characterMapSource(missingMaps),
    disableFontFace: true,
    useWasm: false,
    verbosity: VerbosityLevel.ERRORS,
  });
  try {
    const texts = await pageTexts(await task.promise.catch(refuse), maxCharacters);
    if (missingMaps.length) {
      throw new Error(`has text in an encoding that cannot be read here (${missingMaps[0]}). Print it to a new PDF, and attach that`);
    }
    if (!texts.some(Boolean)) throw new Error("has no text, so it may be a scan. Run text recognition (OCR) on it, or attach its pages as pictures");
    const numbered = texts.map((text, at) => `[Page ${at + 1}]\n${text || NO_TEXT}`);
    return { text: texts.length > 1 ? numbered.join("\n\n") : texts[0], pages: texts.length };
  } finally {
    await task.destroy();
  }
}

function refuse(error) {
  if (error.name === "PasswordException") throw new Error("is locked with a password. Save a copy without one, and attach that");
  throw new Error("is damaged, or is not a PDF. Save or download it again");
}

async function pageTexts(pdf, maxCharacters) {
  if (pdf.numPages > MAX_PAGES) throw new Error(`has over ${count(MAX_PAGES)} pages, the limit for a PDF. Attach the part that matters`);
  const texts = [];
  let characters = 0;
  let pausedAtMs = performance.now();
  for (let number = 1; number <= pdf.numPages; number++) {
    const page = await pdf.getPage(number).catch(refuse);
    const reader = page.streamTextContent().getReader();
    let text = "";
    for (;;) {
      const { value, done } = await reader.read().catch(refuse);
      if (done) break;
      for (const item of value.items) text += item.hasEOL ? `${item.str}\n` : item.str;
      if (characters + text.length > maxCharacters) {
        throw new Error(`has over ${count(maxCharacters)} characters, the limit for text. Attach the part that matters`);
      }
      if (performance.now() - pausedAtMs > PAUSE_EVERY_MS) {
        await letThePageRespond();
        pausedAtMs = performance.now();
      }
    }
    characters += text.length;
    texts.push([text.trim(), ...(await filledFields(page))].join("\n").trim());
    page.cleanup();
  }
  return texts;
}

/** What was typed into a form is not part of its page's text. */
async function filledFields(page) {
  const fields = await page.getAnnotations().catch(refuse);
  const filled = fields.filter(({ fieldValue }) => fieldValue?.length && fieldValue !== "Off");
  return new Set(filled.map((field) => `${field.alternativeText || field.fieldName}: ${field.fieldValue}`));
}

/** Waits for a message and not for a timer, since a hidden tab's timers are slowed. */
function letThePageRespond() {
  return new Promise((resolve) => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = resolve;
    port2.postMessage(null);
  });
}

/** PDF.js silently drops the text of a font whose character map it cannot get, so each such map is noted in `missing`. */
function characterMapSource(missing) {
  return class {
    async fetch({ kind, filename }) {
      if (kind !== "cMapUrl") throw new Error("only drawing needs this");
      const response = await fetch(new URL(`vendor/pdf/${encodeURIComponent(filename)}`, import.meta.url)).catch(() => null);
      if (response?.ok) return new Uint8Array(await response.arrayBuffer());
      missing.push(filename.replace(".bcmap", ""));
      throw new Error(`there is no character map ${filename}`);
    }
  };
}
