// Turns a chosen file into a data URL that is small enough to send with every later turn.

const LONGEST_SIDE = 2048;
const KEPT_BYTES = 1024 * 1024;
// A type is recognized by the file's first bytes, since its name may give the wrong one.
const KEPT_TYPES = { "image/png": /^.PNG/s, "image/jpeg": /^\xff\xd8/, "image/webp": /^RIFF.{4}WEBP/s };

/** A file's signature, as a string with one character for each byte. */
export async function firstBytes(file) {
  return String.fromCharCode(...new Uint8Array(await file.slice(0, 12).arrayBuffer()));
}

/** An error's message is worded to follow the file's name. */
export async function readImage(file) {
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error("is not an image that this browser can read. Use PNG, JPEG or WebP");
  });
  const scale = Math.min(LONGEST_SIDE / Math.max(bitmap.width, bitmap.height), 1);
  const start = await firstBytes(file);
  if (scale === 1 && file.size <= KEPT_BYTES && KEPT_TYPES[file.type]?.test(start)) return asDataUrl(file);
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.ceil(side * scale));
  const pen = new OffscreenCanvas(width, height).getContext("2d");
  pen.fillStyle = "white";
  pen.fillRect(0, 0, width, height);
  pen.drawImage(bitmap, 0, 0, width, height);
  return asDataUrl(await pen.canvas.convertToBlob({ type: "image/jpeg", quality: 0.9 }));
}

function asDataUrl(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}
