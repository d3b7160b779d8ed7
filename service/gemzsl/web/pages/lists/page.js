/** @file The Lists page. */

import { catalog, refreshCatalog, subscribeToCatalog } from "../../api/catalog.js";
import * as api from "../../api/endpoints.js";
import { $, h, render } from "../../common/dom.js";
import { confirmAction } from "../../components/dialog.js";
import { createButton, createIconButton, createLinkButton } from "../../components/elements.js";
import { createActionHandler, showToast } from "../../components/feedback.js";
import { identifyWithList } from "../identify/page.js";
import { openListEditor } from "./list-editor.js";

async function deleteList(name) {
  if (!(await confirmAction(`Delete the list ${name}?`, "Its classes stay.", "Delete"))) return;
  await api.deleteList(name);
  await refreshCatalog();
  showToast(`Deleted the list ${name}.`);
}

function activateList(name) {
  identifyWithList(name);
  showToast(`Photos are now identified among the list ${name}.`);
}

function createRow(name) {
  const handleEdit = createActionHandler(async () => openListEditor(await api.getList(name)));
  const handleDelete = createActionHandler(() => deleteList(name));
  return h("li", {}, [
    createButton(name, handleEdit, { class: "title", "data-key": name }),
    createButton("Use", () => activateList(name), { class: "small", "aria-label": `Use ${name}` }),
    createIconButton("edit", `Edit ${name}`, handleEdit),
    createIconButton("trash", `Delete ${name}`, handleDelete),
  ]);
}

function renderLists() {
  const firstListButton = createLinkButton("Make your first list", () => openListEditor());
  const content = catalog.lists.length
    ? h("ul", { class: "rows" }, catalog.lists.map(createRow))
    : h("div", { class: "empty" }, h("p", {}, "There is no list yet."), firstListButton);
  render($("list-rows"), content);
}

export function initListsPage() {
  subscribeToCatalog(renderLists);
  $("new-list").onclick = () => openListEditor();
}
