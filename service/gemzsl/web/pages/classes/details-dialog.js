/** @file The dialog that shows the traits, example images and actions of one class. */

import { catalog } from "../../api/catalog.js";
import * as api from "../../api/endpoints.js";
import { h, render } from "../../common/dom.js";
import { openDialog } from "../../components/dialog.js";
import * as ui from "../../components/elements.js";
import { createActionHandler } from "../../components/feedback.js";
import { editClass, openClassEditor } from "../../editor/class-editor.js";
import { DescriptionDraft } from "../../editor/draft.js";
import { createGroupSummary } from "../../editor/group-row.js";
import { openDeleteDialog } from "./delete-dialog.js";
import { createExampleGallery } from "./example-gallery.js";

function createTraitTable(values) {
  const draft = new DescriptionDraft(values);
  const createRow = (group) =>
    h("div", {}, h("dt", {}, group.label), h("dd", {}, createGroupSummary(draft, group)));
  return h("dl", { class: "traits" }, draft.describedGroups.map(createRow));
}

export async function openDetailsDialog(classInfo) {
  const { name, seen, active, reason } = classInfo;
  const traits = h("div");
  const actions = h("div", { class: "row" });
  const body = [
    active && !seen && catalog.model.capabilities.examples && createExampleGallery(name),
    active && h("h3", {}, seen ? "The traits that the model sees in its photos" : "Traits"),
    traits,
  ];
  const dialog = openDialog({ title: name, size: "medium", body, actions });
  const handleDelete = createActionHandler(async () => {
    if (await openDeleteDialog([classInfo])) dialog.close();
  }, dialog.errorContainer);
  const deleteButton = !seen && ui.createIconButton("trash", "Delete this class", handleDelete);
  render(actions, deleteButton);
  if (!active) return render(traits, ui.createErrorMessage(`This class is inactive. ${reason}`));
  render(traits, ui.createLoadingMessage("Loading the traits…"));
  try {
    const [values, { text }] = await Promise.all([api.describeClass(name), api.getClass(name)]);
    const handleCopy = () => {
      dialog.close();
      openClassEditor({ values });
    };
    const handleEdit = createActionHandler(async () => {
      dialog.close();
      await editClass(name);
    });
    const textSection = text && [h("h3", {}, "Text"), h("p", { class: "class-text" }, text)];
    render(traits, h("div", { class: "stack" }, createTraitTable(values), textSection));
    render(actions, [
      !seen && ui.createButton([ui.createIcon("edit"), "Edit"], handleEdit, { class: "primary" }),
      ui.createButton([ui.createIcon("copy"), "New class like this"], handleCopy),
      deleteButton,
    ]);
  } catch (error) {
    render(traits, ui.createErrorMessage(error.message));
  }
}
