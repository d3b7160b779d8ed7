/** @file Modal dialogs. The native `<dialog>` element traps focus and restores it on close. */

import { h } from "../common/dom.js";
import { createButton, createIconButton } from "./elements.js";
import { runWithSpinner } from "./feedback.js";

/**
 * Open a modal dialog.
 *
 * @param {object} options
 * @param {string} options.title
 * @param {*} options.body Children, as for `h`.
 * @param {*} [options.actions] Children for the start of the footer.
 * @param {string} [options.submitLabel] Without it, there is no submit or Cancel button.
 * @param {Function} [options.onSubmit] The dialog stays open if this returns false or throws.
 *   A thrown error is displayed.
 * @param {() => boolean} [options.isDirty] If this returns true, canceling needs confirmation.
 * @param {string} [options.size] CSS classes: `medium`, `wide` or `tall`.
 * @param {boolean} [options.isDestructive] Whether the submit button has the danger style.
 * @returns {{closed: Promise<boolean>, errorContainer: HTMLElement, close: Function}} `closed`
 *   resolves to whether the dialog was submitted.
 */
export function openDialog(options) {
  const { title, body, actions, submitLabel, onSubmit, isDirty, size, isDestructive } = options;
  const errorContainer = h("div", { class: "errors" });
  const submitButton =
    submitLabel && h("button", { class: isDestructive ? "danger" : "primary" }, submitLabel);

  async function handleCancel(event) {
    event.preventDefault();
    if (!isDirty?.() || (await confirmDiscard())) dialog.close();
  }

  function handleSubmit(event) {
    event.preventDefault();
    const submitForm = async () => {
      if ((await onSubmit?.()) !== false) dialog.close("submitted");
    };
    if (submitButton) runWithSpinner(submitButton, submitForm, errorContainer);
  }

  function handleKeyDown(event) {
    const { type, value } = event.target;
    if (event.key === "Enter" && ["search", "number"].includes(type)) event.preventDefault();
    // The browser closes a dialog on a second Escape even if the `cancel` event is prevented.
    if (event.key === "Escape" && !(type === "search" && value)) handleCancel(event);
  }

  const footerButtons = submitButton && [createButton("Cancel", handleCancel), submitButton];
  const form = h("form", { onsubmit: handleSubmit }, [
    h("header", {}, h("h2", {}, title), createIconButton("close", "Close", handleCancel)),
    h("div", { class: "body" }, body),
    errorContainer,
    h("footer", {}, h("div", { class: "row grow" }, actions), footerButtons),
  ]);
  const dialog = h("dialog", { class: size, "aria-label": title, onkeydown: handleKeyDown }, form);
  // The `cancel` event of a file input inside the dialog bubbles up to it.
  dialog.addEventListener("cancel", (event) => event.target === dialog && handleCancel(event));
  const { promise: closed, resolve } = Promise.withResolvers();
  dialog.onclose = () => {
    dialog.remove();
    resolve(dialog.returnValue === "submitted");
  };
  document.body.append(dialog);
  dialog.showModal();
  return { closed, errorContainer, close: () => dialog.close() };
}

/** Resolve to whether the user confirms a destructive action. */
export const confirmAction = (title, text, submitLabel) =>
  openDialog({ title, body: h("p", {}, text), submitLabel, isDestructive: true }).closed;

const confirmDiscard = () =>
  confirmAction("Discard your changes?", "They have not been saved.", "Discard");
