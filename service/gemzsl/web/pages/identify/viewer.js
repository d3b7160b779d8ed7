/** @file The large view of the selected image. */

import { $, h, render } from "../../common/dom.js";
import { formatConfidence, getTopLabel } from "./image-entry.js";
import { imageStore } from "./image-store.js";

function renderViewer() {
  if (!imageStore.selected) return;
  const { name, preview, result } = imageStore.selected;
  const caption = result && [h("strong", {}, getTopLabel(result)), formatConfidence(result)];
  render($("top-prediction"), caption);
  $("image-name").textContent = $("image-name").title = $("preview").alt = name;
  $("image-frame").hidden = !preview;
  $("no-preview").hidden = Boolean(preview);
  if (preview && $("preview").src !== preview.url) {
    $("preview").src = preview.url;
    $("image-frame").style.setProperty("--aspect-ratio", preview.aspectRatio);
  }
}

export function initViewer() {
  imageStore.subscribe(renderViewer);
  $("remove-image").onclick = () => imageStore.removeImages([imageStore.selected]);
}
