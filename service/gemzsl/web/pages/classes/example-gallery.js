/** @file The gallery of a registered class's example images. */

import { refreshCatalog } from "../../api/catalog.js";
import * as api from "../../api/endpoints.js";
import { h, render } from "../../common/dom.js";
import { chooseFiles, IMAGE_TYPES } from "../../common/files.js";
import { createButton, createIcon, createIconButton } from "../../components/elements.js";
import { createActionHandler, runWithSpinner } from "../../components/feedback.js";

const HINT =
  "A few photos sharpen the class. They are kept as small copies, without their location.";

/** Return a section that displays, adds and removes the example images of `className`. */
export function createExampleGallery(className) {
  const gallery = h("ul", { class: "gallery" });
  const errorContainer = h("div");
  const addButton = createButton(
    [createIcon("plus"), "Add"],
    createActionHandler(addExamples, errorContainer),
    { class: "small", "aria-label": "Add example photos" },
  );

  function createItem({ id, blob }, index) {
    const src = URL.createObjectURL(blob);
    const handleRemove = createActionHandler(async () => {
      await api.deleteExample(className, id);
      addButton.focus();
      await refreshAfterEdit();
    }, errorContainer);
    return h("li", {}, [
      h("img", { src, alt: `Example ${index + 1}`, onload: () => URL.revokeObjectURL(src) }),
      createIconButton("close", `Remove example ${index + 1}`, handleRemove, { class: "small" }),
    ]);
  }

  const loadGallery = async () =>
    render(gallery, (await api.getExamples(className)).map(createItem));
  const refreshAfterEdit = () => Promise.all([loadGallery(), refreshCatalog({ force: true })]);

  async function addExamples() {
    const files = await chooseFiles({ accept: IMAGE_TYPES, multiple: true });
    if (!files.length) return;
    await api.addExamples(className, files);
    await refreshAfterEdit();
  }

  runWithSpinner(gallery, loadGallery, errorContainer);
  const header = h(
    "div",
    { class: "row" },
    h("h3", { class: "grow" }, "Example photos"),
    addButton,
  );
  const hint = h("p", { class: "muted" }, HINT);
  return h("section", { class: "stack" }, header, hint, gallery, errorContainer);
}
