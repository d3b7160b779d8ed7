/** @file Image input by file chooser, camera, drag and drop, and paste. */

import { $, addActionListener } from "../../common/dom.js";
import { chooseFiles, IMAGE_TYPES } from "../../common/files.js";
import { compareText, formatNumber } from "../../common/text.js";
import { showErrorToast } from "../../components/feedback.js";
import { captureImage } from "./camera.js";
import { ImageEntry } from "./image-entry.js";
import { imageStore } from "./image-store.js";

const MAX_IMAGES = 1000;
const IMAGE_FILENAME = /^[^.].*\.(jpe?g|jpe|jfif|mpo|png|webp|avif|hei[cf]|hif|tiff?|bmp|gif)$/is;

const isDialogOpen = () => document.querySelector("dialog[open]") !== null;

/** Switch to the Identify page and add `images`, up to a total of `MAX_IMAGES`. */
function addImages(images) {
  if (!images.length) return;
  location.hash = "identify";
  const capacity = MAX_IMAGES - imageStore.images.length;
  if (images.length > capacity) {
    showErrorToast(
      `The page holds ${formatNumber(MAX_IMAGES)} photos, so ${images.length - capacity} ` +
        "were left out. For more, use the command gemzsl classify.",
    );
  }
  imageStore.addImages(images.slice(0, capacity));
}

const addFiles = (files) => addImages(Array.from(files, (file) => new ImageEntry(file)));

/** Resolve to the images under `directory`, sorted by path. Hidden entries are skipped. */
async function findImages(directory) {
  const reader = directory.createReader();
  const readBatch = () => new Promise((resolve, reject) => reader.readEntries(resolve, reject));
  const images = [];
  for (let entries = await readBatch(); entries.length; entries = await readBatch()) {
    for (const entry of entries) {
      if (entry.isDirectory && !entry.name.startsWith(".")) {
        images.push(await findImages(entry));
      } else if (entry.isFile && IMAGE_FILENAME.test(entry.name)) {
        const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
        images.push(new ImageEntry(file, entry.fullPath.slice(1)));
      }
    }
  }
  return images.flat().sort((a, b) => compareText(a.name, b.name));
}

function readDroppedItem(item) {
  const entry = item.webkitGetAsEntry();
  return entry?.isDirectory ? findImages(entry) : new ImageEntry(item.getAsFile());
}

async function handleDrop(event) {
  $("drop-hint").hidden = true;
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  if (isDialogOpen()) return;
  const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
  try {
    const images = (await Promise.all(items.map(readDroppedItem))).flat();
    if (!images.length) showErrorToast("There is no photo in that folder.");
    addImages(images);
  } catch (error) {
    showErrorToast(`The folder cannot be read: ${error.message}`);
  }
}

export function initUpload() {
  addActionListener("choose-images", async () =>
    addFiles(await chooseFiles({ accept: IMAGE_TYPES, multiple: true })),
  );
  addActionListener("open-camera", async () => addFiles(await captureImage()));
  addEventListener("paste", (event) => {
    if (!isDialogOpen()) addFiles(event.clipboardData.files);
  });
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    $("drop-hint").hidden = isDialogOpen();
  });
  addEventListener("dragleave", (event) => {
    if (!event.relatedTarget) $("drop-hint").hidden = true;
  });
  addEventListener("drop", handleDrop);
}
