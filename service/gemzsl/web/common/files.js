/** @file File selection and downloads. */

import { h } from "./dom.js";

export const IMAGE_TYPES = "image/*,.heic,.heif,.avif,.tif,.tiff";
const DOWNLOAD_URL_TTL_MS = 60_000;

/** Open a file chooser with the `<input>` attributes `props`. Resolves to `[]` if canceled. */
export function chooseFiles(props) {
  const { promise, resolve } = Promise.withResolvers();
  const resolveFiles = () => resolve([...input.files]);
  const input = h("input", { type: "file", ...props });
  input.onchange = input.oncancel = resolveFiles;
  input.click();
  return promise;
}

export function downloadBlob(filename, blob) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_URL_TTL_MS);
}

/** Quote a CSV cell. Like the server, prefix an apostrophe to prevent formula injection. */
function escapeCsvCell(value) {
  const text = String(value ?? "").replace(/^(?='*[=+\-@\t\r])/, "'");
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** Download `rows` as CSV, with the byte-order mark that Excel needs to detect UTF-8. */
export function downloadCsv(filename, rows) {
  const lines = rows.map((row) => `${row.map(escapeCsvCell).join(",")}\r\n`);
  downloadBlob(filename, new Blob(["\ufeff", ...lines], { type: "text/csv" }));
}
