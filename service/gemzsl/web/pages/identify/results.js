/** @file The results panel: the top predictions for the selected image, and one explanation. */

import { catalog } from "../../api/catalog.js";
import { $, h, render } from "../../common/dom.js";
import { formatProbability } from "../../common/text.js";
import * as ui from "../../components/elements.js";
import { openClassEditor } from "../../editor/class-editor.js";
import { createExplanation } from "./explanation.js";
import { heatmapState } from "./heatmap.js";
import { imageStore } from "./image-store.js";

const LOW_CONFIDENCE_THRESHOLD = 0.5;
const LEGEND = "Seen classes were learned from photos, and unseen ones from your descriptions.";
const INITIAL_VIEW_STATE = { selectedIndex: 0, isExpanded: false, showUnknownRanking: false };

/** The values that the panel was last rendered for. The first is the result. */
let renderedInputs = [];
let viewState = INITIAL_VIEW_STATE;

function updateViewState(changes) {
  viewState = { ...viewState, ...changes };
  renderResults();
}

function createPredictionRow(prediction, index) {
  const content = [
    h("span", { class: "name" }, prediction.name),
    ui.createClassBadge(prediction),
    h("span", { class: "probability" }, formatProbability(prediction.probability)),
    ui.createBar(prediction.probability),
  ];
  const props = { "aria-pressed": index === viewState.selectedIndex, "data-key": `rank ${index}` };
  const button = ui.createButton(content, () => updateViewState({ selectedIndex: index }), props);
  return h("li", {}, button);
}

/** Create the notice for an out-of-distribution image. */
function createUnknownNotice() {
  const text =
    `This is unlike the photos that the ${catalog.model.name} model was made for. ` +
    "If your subject is small, draw a box around it.";
  const showRanking = () => updateViewState({ showUnknownRanking: true });
  // The button shares its `data-key` with the first prediction, which therefore inherits the focus.
  const button =
    !viewState.showUnknownRanking &&
    ui.createLinkButton("Show the nearest classes anyway", showRanking, { "data-key": "rank 0" });
  const heading = h("h2", {}, "None of these");
  return h("div", { class: "unknown-notice" }, heading, h("p", {}, text), button);
}

function createNewClassPrompt(image) {
  const content = [ui.createIcon("plus"), "Describe a new class"];
  return h("div", { class: "row new-class-prompt" }, [
    h("span", { class: "muted grow" }, "Not listed?"),
    ui.createButton(content, () => openClassEditor({ image }), { "data-key": "new-class" }),
  ]);
}

function createPanelContent(image) {
  const { result, error, previousLabel, isPending } = image;
  if (!result && isPending) return ui.createLoadingMessage("Identifying…");
  if (error) {
    const retryFailed = () =>
      imageStore.reclassifyImages(imageStore.images.filter((entry) => entry.error));
    const retryButton = ui.createButton("Try again", retryFailed);
    return [h("h2", {}, "No answer"), ui.createErrorMessage(error.message), retryButton];
  }
  const { selectedIndex, isExpanded, showUnknownRanking } = viewState;
  if (result.unknown && !showUnknownRanking) return createUnknownNotice();
  const isUncertain = result.predictions[0].probability < LOW_CONFIDENCE_THRESHOLD;
  const title = isUncertain ? "Not sure: it may be one of these" : "Best answers";
  const prediction = result.predictions[selectedIndex];
  const onToggle = () => updateViewState({ isExpanded: !isExpanded });
  return [
    result.unknown ? createUnknownNotice() : h("h2", {}, title),
    previousLabel && h("p", { class: "note" }, `Changed: it was ${previousLabel}.`),
    h("ol", { class: "ranking" }, result.predictions.map(createPredictionRow)),
    createNewClassPrompt(image),
    prediction.explanation
      ? createExplanation(prediction, { isExpanded, onToggle })
      : isPending && ui.createLoadingMessage("Weighing the traits…"),
    h("p", { class: "muted legend" }, LEGEND),
  ];
}

function renderResults() {
  const image = imageStore.selected;
  $("results").ariaBusy = image?.isPending ? "true" : null;
  render($("results"), image && createPanelContent(image));
}

/** Re-render if the selected image or its state changed. A new result resets the view state. */
function handleStoreChange() {
  const image = imageStore.selected;
  const inputs = [image?.result, image, image?.error, image?.isPending];
  if (inputs.every((value, index) => value === renderedInputs[index])) return;
  if (inputs[0] !== renderedInputs[0]) viewState = INITIAL_VIEW_STATE;
  renderedInputs = inputs;
  renderResults();
}

export function initResults() {
  imageStore.subscribe(handleStoreChange);
  // The heatmap's store listener runs before this panel's, so the view state may be out of date.
  heatmapState.addEventListener("change", () => {
    handleStoreChange();
    renderResults();
  });
}
