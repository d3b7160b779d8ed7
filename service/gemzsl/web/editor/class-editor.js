/** @file The dialog for creating or editing a class. */

import { catalog, refreshCatalog } from "../api/catalog.js";
import * as api from "../api/endpoints.js";
import { h } from "../common/dom.js";
import { openDialog } from "../components/dialog.js";
import { createNameInput } from "../components/elements.js";
import { showErrorToast, showToast } from "../components/feedback.js";
import { DescriptionDraft } from "./draft.js";
import { createPrefillControls } from "./prefill.js";
import { saveExistingClass, saveNewClass } from "./save.js";
import { createSuggestions } from "./suggestions.js";
import { createTextField, openInferredTraitsDialog } from "./text-field.js";
import { createTraitPicker } from "./trait-picker.js";

/** Edit the class `name`. The picker omits the traits of its text, since they would overrule it. */
export async function editClass(name) {
  const [{ text }, values] = await Promise.all([
    api.getClass(name),
    api.describeClass(name, { include_text: false }),
  ]);
  openClassEditor({ name, values, text });
}

/**
 * Open the class editor.
 *
 * @param {object} [options]
 * @param {string} [options.name] The class to edit. Omit it to create a class.
 * @param {object} [options.values] Initial values, by attribute name.
 * @param {string} [options.text] The initial text.
 * @param {object} [options.image] An `ImageEntry` to display and to prefill from.
 */
export function openClassEditor({ name, values, text, image } = {}) {
  const draft = new DescriptionDraft(values, text);
  const picker = createTraitPicker(draft);
  const suggestions = createSuggestions(draft, name, picker.focusGroup);
  const nameInput = createNameInput({ value: name, autofocus: !name });
  const exampleCheckbox = h("input", { type: "checkbox" });
  const canAddExample = image && !image.box && catalog.model.capabilities.examples;

  let savedClass = null;

  async function saveClass() {
    if (draft.isEmpty) throw new Error("Enter a text, or pick at least one trait.");
    const newName = nameInput.value.trim();
    if (!newName) throw new Error("Give the class a name.");
    savedClass = name
      ? await saveExistingClass(name, newName, draft.isDirty ? draft.toRequestFields() : null)
      : await saveNewClass({ name: newName, ...draft.toRequestFields() });
    if (!savedClass) return false;
    if (exampleCheckbox.checked) await api.addExamples(savedClass.name, [image.file]);
    await refreshCatalog({ force: true });
    const nearest = savedClass.confused_with?.[0];
    showToast(`Saved ${savedClass.name}.${nearest ? ` It is most like ${nearest.name}.` : ""}`);
    return true;
  }

  const fields = h("div", { class: "stack" }, [
    h("label", { class: "field" }, "Name", nameInput),
    createTextField(draft),
    createPrefillControls(draft, image),
    picker.elements,
  ]);
  const sidebar = h("aside", { class: "stack" }, [
    image?.preview && h("img", { src: image.preview.url, alt: image.name }),
    canAddExample &&
      h("label", { class: "inline" }, exampleCheckbox, "Keep this photo as an example"),
    suggestions.panel,
  ]);
  const dialog = openDialog({
    title: name ? `Edit ${name}` : "Describe a new class",
    size: "wide",
    body: h("div", { class: "editor" }, fields, sidebar),
    actions: suggestions.statusLine,
    submitLabel: "Save class",
    onSubmit: saveClass,
    isDirty: () => draft.isDirty,
  });
  dialog.closed.then((isSubmitted) => {
    if (!isSubmitted || !draft.text.trim()) return;
    const correctClass = () =>
      editClass(savedClass.name).catch((error) => showErrorToast(error.message));
    openInferredTraitsDialog(savedClass, correctClass);
  });
}
