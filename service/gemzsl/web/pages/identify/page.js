/** @file The Identify page: its welcome screen and toolbar, and the setup of its components. */

import { catalog, subscribeToCatalog } from "../../api/catalog.js";
import { $, h, render } from "../../common/dom.js";
import { downloadCsv } from "../../common/files.js";
import { formatClassCount, formatCount } from "../../common/text.js";
import { confirmAction } from "../../components/dialog.js";
import { initBoxEditor } from "./box-editor.js";
import { initHeatmap } from "./heatmap.js";
import { imageStore } from "./image-store.js";
import { initResults } from "./results.js";
import { initThumbnails } from "./thumbnails.js";
import { initUpload } from "./upload.js";
import { initViewer } from "./viewer.js";

const CSV_COLUMNS = ["path", "rank", "name", "probability", "seen", "unknown", "error"];
const BOX_COLUMNS = ["x0", "y0", "x1", "y1"];

/** Switch to this page, and restrict the candidate classes to the list `name`. */
export function identifyWithList(name) {
  $("candidates").value = JSON.stringify({ list: name });
  imageStore.setCandidateQuery({ list: name });
  location.hash = "identify";
}

const applyCandidates = () => imageStore.setCandidateQuery(JSON.parse($("candidates").value));

function renderModelSummary(activeClasses) {
  const seenClasses = activeClasses.filter(({ seen }) => seen);
  const getNameAt = (fraction) => seenClasses[Math.floor(fraction * seenClasses.length)].name;
  $("model-summary").textContent =
    `The ${catalog.model.name} model knows ${formatClassCount(activeClasses.length)}, ` +
    `such as ${new Intl.ListFormat("en-GB").format(new Set([0.1, 0.5, 0.9].map(getNameAt)))}.`;
}

/** Create an option whose value is `query`, the `/classify` parameters, as JSON. */
function createCandidateOption(label, query) {
  const value = JSON.stringify(query);
  return h("option", { value, selected: value === $("candidates").value }, label);
}

function handleCatalogChange() {
  const activeClasses = catalog.classes.filter(({ active }) => active);
  const unseenCount = activeClasses.filter(({ seen }) => !seen).length;
  const unseenLabel = `Your ${formatCount(unseenCount, "unseen class", "unseen classes")}`;
  const listOptions = catalog.lists.map((list) => createCandidateOption(list, { list }));
  renderModelSummary(activeClasses);
  render($("candidates"), [
    createCandidateOption(`All ${formatClassCount(activeClasses.length)}`, {}),
    unseenCount && createCandidateOption(unseenLabel, { mode: "zsl" }),
    listOptions.length && h("optgroup", { label: "Lists" }, listOptions),
  ]);
  applyCandidates();
}

function renderProgress() {
  const { images } = imageStore;
  const pendingCount = images.filter((image) => image.isPending).length;
  const failedCount = images.filter((image) => image.error).length;
  $("welcome").hidden = images.length > 0;
  $("workspace").hidden = !images.length;
  $("download-results").disabled = pendingCount > 0;
  $("progress").classList.toggle("idle", !pendingCount);
  $("progress").textContent = pendingCount
    ? `Identifying ${images.length - pendingCount + 1} of ${images.length}…`
    : formatCount(images.length, "photo") + (failedCount ? `, ${failedCount} failed` : "");
}

/** Return one record for each prediction of `image`, or one for its error, keyed by column. */
function getCsvRecords({ name: path, result, error, pixelBox }) {
  const [x0, y0, x1, y1] = pixelBox ?? [];
  const imageFields = { path, x0, y0, x1, y1, unknown: result?.unknown };
  if (error) return [{ ...imageFields, error: error.message }];
  return result.predictions.map(({ name, probability, seen }, index) => {
    return { ...imageFields, rank: index + 1, name, probability: probability.toFixed(6), seen };
  });
}

function downloadResults() {
  const { images } = imageStore;
  const columns = images.some(({ box }) => box) ? [...CSV_COLUMNS, ...BOX_COLUMNS] : CSV_COLUMNS;
  const rows = images.flatMap(getCsvRecords).map((record) => columns.map((key) => record[key]));
  downloadCsv("results.csv", [columns, ...rows]);
}

async function clearImages() {
  const title = `Clear ${formatCount(imageStore.images.length, "photo")}?`;
  const warning = "Their answers and boxes leave this page. Your files stay.";
  if (await confirmAction(title, warning, "Clear")) imageStore.removeImages(imageStore.images);
}

export function initIdentifyPage() {
  initUpload();
  initThumbnails();
  initViewer();
  initBoxEditor();
  initHeatmap();
  initResults();
  subscribeToCatalog(handleCatalogChange);
  imageStore.subscribe(renderProgress);
  $("candidates").onchange = applyCandidates;
  $("download-results").onclick = downloadResults;
  $("clear-images").onclick = clearImages;
}
