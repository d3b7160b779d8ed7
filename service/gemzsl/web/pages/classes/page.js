/** @file The Classes page. */

import { subscribeToCatalog } from "../../api/catalog.js";
import { $, h, render } from "../../common/dom.js";
import { formatCount, formatNumber } from "../../common/text.js";
import { createClassBrowser } from "../../components/class-browser.js";
import * as ui from "../../components/elements.js";
import { createActionHandler } from "../../components/feedback.js";
import { editClass, openClassEditor } from "../../editor/class-editor.js";
import { openDeleteDialog } from "./delete-dialog.js";
import { openDetailsDialog } from "./details-dialog.js";
import { exportClassTable, openImportDialog } from "./import-export.js";

function createRowAction(iconName, label, action) {
  return ui.createIconButton(iconName, label, createActionHandler(action), { "data-key": label });
}

function createRow(classInfo) {
  const { name, seen, active, examples: exampleCount } = classInfo;
  const titleProps = { class: "title", "data-key": `Open ${name}` };
  return [
    ui.createButton(name, () => openDetailsDialog(classInfo), titleProps),
    exampleCount && h("small", { class: "muted" }, formatCount(exampleCount, "example")),
    !seen && active && createRowAction("edit", `Edit ${name}`, () => editClass(name)),
    !seen && createRowAction("trash", `Delete ${name}`, () => openDeleteDialog([classInfo])),
    ui.createClassBadge(classInfo),
  ];
}

const createEmptyState = () => [
  h("p", {}, "You have not described a class yet."),
  ui.createButton("Describe a new class", () => openClassEditor(), { class: "primary" }),
];

function createBulkAction(matches) {
  const unseenClasses = matches.filter(({ seen }) => !seen);
  if (unseenClasses.length < 2) return null;
  const label = `Delete these ${formatNumber(unseenClasses.length)} unseen classes`;
  const handleClick = () => openDeleteDialog(unseenClasses);
  return ui.createButton([ui.createIcon("trash"), label], handleClick, {
    class: "small borderless",
  });
}

export function initClassesPage() {
  const browser = createClassBrowser({ createRow, createEmptyState, createBulkAction });
  render($("class-browser"), browser.elements);
  subscribeToCatalog(browser.update);
  $("import").onclick = openImportDialog;
  $("export").onclick = createActionHandler(exportClassTable);
}
