/** @file The editor's text field, and the traits that the server infers from the text. */

import { h } from "../common/dom.js";
import { openDialog } from "../components/dialog.js";
import { createButton } from "../components/elements.js";

const PLACEHOLDER = "Describe its appearance in English. Traits that you pick overrule the text.";

export function createTextField(draft) {
  const handleInput = ({ target }) => draft.setText(target.value);
  const props = { rows: 3, placeholder: PLACEHOLDER, oninput: handleInput };
  return h("label", { class: "field" }, "Text", h("textarea", props, draft.text));
}

/** Show the `inferred_traits` of `savedClass`. `onCorrect` is called if the user wants to edit. */
export function openInferredTraitsDialog(savedClass, onCorrect) {
  const items = savedClass.inferred_traits.map((trait) => h("li", {}, trait));
  const summary = items.length
    ? "These traits were read from the text. To correct a group, pick its traits in the editor."
    : "The text adds nothing to the traits that you picked.";
  const handleCorrect = () => {
    dialog.close();
    onCorrect();
  };
  const dialog = openDialog({
    title: `Saved ${savedClass.name}`,
    size: "medium",
    body: h("div", { class: "stack" }, [
      h("p", {}, summary),
      h("ul", { class: "inferred-traits" }, items),
    ]),
    actions: [
      createButton("Done", () => dialog.close(), { class: "primary", autofocus: true }),
      createButton("Correct", handleCorrect),
    ],
  });
}
