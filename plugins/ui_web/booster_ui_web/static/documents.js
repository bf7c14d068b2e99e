// Reads the files that a user chooses: pictures as data URLs, and the others as text. No file leaves the browser.

import { firstBytes, readImage } from "./images.js";

const MAX_ATTACHMENTS = 20;
const MAX_TEXT_MB = 4;
const MAX_PDF_MB = 50;
const IMAGE_STARTS = /^(\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP)/s;

/**
 * Resolves to { images, files, errors }, with a sentence in `errors` for each file that was refused.
 * `attached` is how many the message has already.
 */
export async function readAttachments(chosen, { takesImages, attached = 0 }) {
  const read = { images: [], files: [], errors: [] };
  if (attached + chosen.length > MAX_ATTACHMENTS) {
    read.errors.push(`A message can have ${MAX_ATTACHMENTS} attachments, and these would make ${attached + chosen.length}. Choose fewer.`);
    return read;
  }
  for (const file of chosen) {
    try {
      const kind = await kindOf(file);
      if (kind === "pdf") read.files.push(await readPdf(file));
      else if (kind === "text") read.files.push(await readText(file));
      else if (takesImages) read.images.push(await readImage(file));
      else throw new Error("is a picture, and this model cannot see images. Choose a vision model");
    } catch (error) {
      // The readers word each error to follow the file's name.
      const cause = error instanceof DOMException ? "could not be read. If it is a folder, attach the files inside it" : error.message;
      read.errors.push(`The file ${file.name} ${cause}.`);
    }
  }
  return read;
}

/** The browser takes a file's type from its name, and calls TypeScript a video. So the first bytes count for more. */
async function kindOf(file) {
  const start = await firstBytes(file);
  if (!start) throw new Error("is empty");
  if (IMAGE_STARTS.test(start)) return "image";
  if (start.startsWith("%PDF-") || /\.pdf$/i.test(file.name)) return "pdf";
  return file.type.startsWith("image/") && file.type !== "image/svg+xml" ? "image" : "text";
}

function checkSize(file, mostMb, kind) {
  if (file.size > mostMb * 1e6) throw new Error(`is over ${mostMb} MB, the limit for ${kind}. Attach the part that matters`);
}

async function readPdf(file) {
  checkSize(file, MAX_PDF_MB, "a PDF");
  const { pdfText } = await import("./pdf_text.js").catch(() => {
    throw new Error("needs the PDF reader, which the server did not send. See that it is running, and reload the page");
  });
  return { name: file.name, ...(await pdfText(await file.arrayBuffer(), MAX_TEXT_MB * 1e6)) };
}

async function readText(file) {
  const start = new Uint8Array(await file.slice(0, 8192).arrayBuffer());
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[start.slice(0, 2).join()] ?? "utf-8";
  if (new TextDecoder(encoding).decode(start).includes("\0")) {
    throw new Error("is not text, code, a PDF or a picture. Save it as a PDF or as UTF-8 text, and attach that");
  }
  checkSize(file, MAX_TEXT_MB, "text");
  const text = decode(await file.arrayBuffer(), encoding);
  if (!text.trim()) throw new Error("is empty");
  return { name: file.name, text: text.replace(/\r\n?/g, "\n") };
}

function decode(bytes, encoding) {
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new Error("is not text in UTF-8 or UTF-16. Save it as UTF-8, and attach that");
  }
}
