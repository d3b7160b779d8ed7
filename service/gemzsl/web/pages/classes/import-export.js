/** @file Import and export of class tables. */

import { catalog, refreshCatalog } from "../../api/catalog.js";
import { ignoreErrorCode } from "../../api/client.js";
import * as api from "../../api/endpoints.js";
import { h } from "../../common/dom.js";
import { downloadBlob, downloadCsv } from "../../common/files.js";
import { formatClassCount, formatNumber } from "../../common/text.js";
import { confirmAction, openDialog } from "../../components/dialog.js";
import { createLinkButton } from "../../components/elements.js";
import { showToast } from "../../components/feedback.js";

const SAMPLE_GROUP_COUNT = 3;
const IMPORT_INSTRUCTIONS =
  "Use a CSV or Excel file with a row for each class, and leave empty what you do not know. " +
  "If a row is wrong, nothing is imported.";
const INACTIVE_CLASSES_WARNING =
  "Some inactive classes do not fit this model's attributes, so the table cannot hold them. " +
  "Export those with the model that registered them.";
const STATUS_LABELS = {
  created: "new",
  replaced: "replaced",
  unchanged: "unchanged",
  skipped: "seen by the model and passed over",
};

export async function exportClassTable() {
  if (catalog.classes.every(({ seen }) => seen)) {
    throw new Error("There is nothing to export until you describe a class.");
  }
  let table = await ignoreErrorCode("class_inactive", api.exportClasses());
  if (!table) {
    const title = "Export without these classes?";
    if (!(await confirmAction(title, INACTIVE_CLASSES_WARNING, "Export the others"))) return;
    table = await api.exportClasses({ skip_inactive: true });
  }
  downloadBlob("classes.csv", table);
}

const getColumnTitles = (groups) => ["Name", ...groups.map((group) => group.label)];

/** Create a one-row example table with a column for each of `groups`. */
function createSampleTable(groups) {
  const getSampleValue = ({ valueLabel, kind, low }) =>
    valueLabel || { binary: "yes", numeric: String(low) }[kind] || "80%";
  const values = ["My class", ...groups.map((group) => getSampleValue(group.attributes[0]))];
  const headerCells = getColumnTitles(groups).map((title) => h("th", {}, title));
  const dataCells = values.map((value) => h("td", {}, value));
  return h("table", { class: "sample-table" }, h("tr", {}, headerCells), h("tr", {}, dataCells));
}

export function openImportDialog() {
  const { groups } = catalog.vocabulary;
  const fileInput = h("input", { type: "file", accept: ".csv,.tsv,.txt,.xlsx", required: true });
  const replaceCheckbox = h("input", { type: "checkbox" });
  const downloadTemplate = () => downloadCsv("class-table.csv", [getColumnTitles(groups)]);

  async function importTable() {
    const query = { replace: replaceCheckbox.checked };
    const { classes } = await api.importClasses(fileInput.files[0], query).catch((error) => {
      // The browser cannot read a file that was modified after selection, so force a new selection.
      if (error.code !== "class_exists") fileInput.value = "";
      throw error;
    });
    await refreshCatalog({ force: true });
    const counts = Array.from(
      Map.groupBy(classes, ({ status }) => status),
      ([status, members]) => `${formatNumber(members.length)} ${STATUS_LABELS[status]}`,
    );
    showToast(`Read ${formatClassCount(classes.length)}: ${counts.join(", ")}.`);
  }

  openDialog({
    title: "Import classes",
    size: "medium",
    body: [
      h("p", {}, IMPORT_INSTRUCTIONS),
      createSampleTable(groups.slice(0, SAMPLE_GROUP_COUNT)),
      createLinkButton("Download an empty table", downloadTemplate),
      h("label", { class: "field" }, "Table", fileInput),
      h("label", { class: "inline" }, replaceCheckbox, "Replace classes that have the same name"),
    ],
    submitLabel: "Import",
    onSubmit: importTable,
  });
}
