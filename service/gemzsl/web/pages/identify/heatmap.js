/** @file The heatmap overlay of the selected image: for the gaze, an attribute or a class. */

import { catalog } from "../../api/catalog.js";
import { ignoreErrorCode } from "../../api/client.js";
import * as api from "../../api/endpoints.js";
import { createSignalFactory } from "../../common/async.js";
import { $, h, render } from "../../common/dom.js";
import { capitalize } from "../../common/text.js";
import * as ui from "../../components/elements.js";
import { drawMask } from "./colormap.js";
import { imageStore } from "./image-store.js";

const GAZE_TARGET = "{}";
const DEFAULT_OPACITY_PERCENT = 70;
const GAZE_HINT = "Is the subject small, or one of several? Draw a box around it.";
const ATTRIBUTE_HINT = "Bright is where the model looked for this, whether or not it is there.";

/** `target` is the selected map's `/gaze` query as JSON. Dispatches `change` when it is set. */
export const heatmapState = Object.assign(new EventTarget(), { target: GAZE_TARGET });

const renewSignal = createSignalFactory();
let currentResult = null;

/** Show the map of `attribute` with its peak at pixel (`x`, `y`). If active, show the gaze. */
export function toggleAttributeHeatmap({ attribute, x, y }) {
  const target = JSON.stringify({ attribute });
  if (target === heatmapState.target) return showHeatmap(GAZE_TARGET);
  showHeatmap(target);
  const [width, height] = imageStore.selected.size;
  $("peak-marker").style.left = `${(100 * x) / width}%`;
  $("peak-marker").style.top = `${(100 * y) / height}%`;
  $("peak-marker").hidden = false;
  if ($("opacity").value === "0") setOpacity(DEFAULT_OPACITY_PERCENT);
  $("image-frame").scrollIntoView({ block: "nearest" });
}

function setOpacity(percent) {
  $("opacity").value = percent;
  $("heatmap").style.opacity = percent / 100;
}

/** Fetch the mask by `image_id`, or upload the image again if it has left the server's cache. */
async function fetchMask(image, target, signal) {
  const query = { ...JSON.parse(target), format: "mask" };
  const request = api.getCachedImageGaze({ ...query, image_id: image.result.image_id }, signal);
  const mask = await ignoreErrorCode("image_not_found", request);
  return mask ?? api.computeGaze(image.file, { ...query, box: image.pixelBox }, signal);
}

async function showHeatmap(target) {
  const signal = renewSignal();
  const status = $("heatmap-status");
  $("heatmap-target").value = heatmapState.target = target;
  $("peak-marker").hidden = $("heatmap").hidden = true;
  heatmapState.dispatchEvent(new Event("change"));
  if (!currentResult) return render(status);
  render(status, ui.createLoadingMessage("Drawing the heatmap…"));
  try {
    const mask = await createImageBitmap(await fetchMask(imageStore.selected, target, signal));
    signal.throwIfAborted();
    drawMask($("heatmap"), mask);
    $("heatmap").hidden = false;
    render(status, target === GAZE_TARGET ? GAZE_HINT : ATTRIBUTE_HINT);
  } catch (error) {
    if (signal.aborted) return;
    const retryButton = ui.createLinkButton("Try again", () => showHeatmap(target));
    render(status, ui.createErrorMessage(error.message), retryButton);
  }
}

const createOption = (label, query) => h("option", { value: JSON.stringify(query) }, label);
const createClassOption = ({ name }) => createOption(`The traits of ${name}`, { class: name });
const createPartOption = (part) => createOption(capitalize(part), { attribute: part });
const createTraitOption = ({ name, label }) => createOption(label, { attribute: name });
const createOptionGroup = (label, options) => options.length && h("optgroup", { label }, options);

function renderTargetOptions(predictions) {
  const { capabilities, parts } = catalog.model;
  const gazeLabel = capabilities.human_gaze ? "Where a person would look" : "Where the model looks";
  render($("heatmap-target"), [
    createOption(gazeLabel, {}),
    createOptionGroup("Answers", predictions.map(createClassOption)),
    createOptionGroup("Parts", (parts ?? []).map(createPartOption)),
    createOptionGroup("Traits", [...catalog.vocabulary.attributes.values()].map(createTraitOption)),
  ]);
}

/** Reset the overlay to the gaze whenever the result of the selected image changes. */
function handleStoreChange() {
  const image = imageStore.selected;
  const result = image?.hasExplanation && !image.isPending ? image.result : null;
  $("heatmap-target").disabled = $("opacity").disabled = !result;
  if (result === currentResult) return;
  currentResult = result;
  if (result) renderTargetOptions(result.predictions);
  showHeatmap(GAZE_TARGET);
}

export function initHeatmap() {
  renderTargetOptions([]);
  setOpacity(DEFAULT_OPACITY_PERCENT);
  imageStore.subscribe(handleStoreChange);
  $("heatmap-target").onchange = () => showHeatmap($("heatmap-target").value);
  $("opacity").oninput = () => setOpacity($("opacity").value);
}
