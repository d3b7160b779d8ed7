/** @file The row of thumbnails, each captioned with the top prediction for its image. */

import { $, h, render } from "../../common/dom.js";
import { createButton, createIcon } from "../../components/elements.js";
import { formatConfidence, getTopLabel } from "./image-entry.js";
import { imageStore } from "./image-store.js";

const INDEX_OFFSETS = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };

const container = $("thumbnails");
/** Maps each image to its `element`, and to the `state` that the element was last rendered for. */
const thumbnails = new Map();

function renderThumbnail(element, { result, error, preview, previousLabel, isPending }) {
  element.ariaBusy = isPending ? "true" : null;
  element.classList.toggle("failed", Boolean(error));
  const label = error ? "Failed" : result ? getTopLabel(result) : "Waiting…";
  const confidence = h("span", { class: "muted" }, result && formatConfidence(result));
  render(element, [
    preview
      ? h("img", { src: preview.thumbnailUrl, alt: "", draggable: "false" })
      : h("span", { class: "placeholder" }, createIcon(error ? "alert" : "image")),
    previousLabel && h("span", { class: "badge unseen", title: `Was ${previousLabel}` }, "changed"),
    h("span", { class: "caption" }, h("span", { class: "name" }, label), confidence),
  ]);
}

function updateThumbnail(image) {
  if (!thumbnails.has(image)) {
    const props = { class: "thumbnail", title: image.name };
    const element = createButton([], () => imageStore.selectImage(image), props);
    thumbnails.set(image, { element: container.appendChild(element), state: [] });
  }
  const { element, state: previousState } = thumbnails.get(image);
  const isSelected = image === imageStore.selected;
  const state = [isSelected, image.result, image.error, image.preview, image.isPending];
  if (state.every((value, index) => value === previousState[index])) return;
  renderThumbnail(element, image);
  Object.assign(element, { ariaPressed: isSelected, tabIndex: isSelected ? 0 : -1 });
  const [wasSelected] = previousState;
  if (isSelected && !wasSelected)
    container.scrollLeft = element.offsetLeft - container.clientWidth / 2;
  thumbnails.set(image, { element, state });
}

function syncThumbnails() {
  const images = new Set(imageStore.images);
  for (const [image, { element }] of thumbnails) {
    if (images.has(image)) continue;
    element.remove();
    thumbnails.delete(image);
  }
  for (const image of images) updateThumbnail(image);
  container.hidden = images.size < 2;
}

export function initThumbnails() {
  imageStore.subscribe(syncThumbnails);
  container.onkeydown = (event) => {
    if (!(event.key in INDEX_OFFSETS)) return;
    event.preventDefault();
    const { images, selected } = imageStore;
    const index = images.indexOf(selected) + INDEX_OFFSETS[event.key];
    imageStore.selectImage(images[Math.max(0, Math.min(index, images.length - 1))]);
    thumbnails.get(imageStore.selected).element.focus();
  };
}
