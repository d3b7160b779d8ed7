/** @file Toasts, and spinners for asynchronous actions. */

import { $, h, render } from "../common/dom.js";
import { createErrorMessage, createIconButton } from "./elements.js";

const TOAST_TIMEOUT_MS = 7000;

function renderToast(message) {
  const dismissButton = createIconButton("close", "Dismiss", () => toast.remove());
  const toast = h("div", { class: "toast" }, message, dismissButton);
  render($("toasts"), toast);
  return toast;
}

/** Replace the current toast with one that disappears after `TOAST_TIMEOUT_MS`. */
export function showToast(text) {
  const toast = renderToast(h("p", {}, text));
  setTimeout(() => toast.remove(), TOAST_TIMEOUT_MS);
}

/** Replace the current toast with an error, which stays until it is dismissed. */
export const showErrorToast = (text) => renderToast(createErrorMessage(text));

/**
 * Run `action` while `control` shows a spinner. Do nothing if `control` is already busy.
 * An error is rendered in `errorContainer` if that is in the document, otherwise as a toast.
 */
export async function runWithSpinner(control, action, errorContainer) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  errorContainer?.replaceChildren();
  try {
    await action();
  } catch (error) {
    if (errorContainer?.isConnected) render(errorContainer, createErrorMessage(error.message));
    else showErrorToast(error.message);
  } finally {
    control.ariaBusy = null;
  }
}

/** Return a click listener that runs `action` through `runWithSpinner`. */
export const createActionHandler = (action, errorContainer) => (event) =>
  runWithSpinner(event.currentTarget, action, errorContainer);
