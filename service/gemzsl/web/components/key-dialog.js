/** @file The API key prompt, and the header button that clears the key. */

import { authHooks, clearApiKey, getApiKey, setApiKey } from "../api/auth.js";
import { $, h } from "../common/dom.js";
import { openDialog } from "./dialog.js";
import { createErrorMessage } from "./elements.js";

/** Prompt for an API key and store it. Rejects if the user cancels. */
async function promptForKey(wasRejected) {
  const keyInput = h("input", { type: "password", autocomplete: "current-password" });
  keyInput.required = keyInput.autofocus = true;
  const rememberCheckbox = h("input", { type: "checkbox" });
  const command = h("code", {}, "gemzsl key");
  const dialog = openDialog({
    title: "This server needs a key",
    body: [
      h("p", {}, "Ask whoever runs it. On the server, ", command, " prints it."),
      h("label", { class: "field" }, "API key", keyInput),
      h("label", { class: "inline" }, rememberCheckbox, "Remember it on this device"),
      wasRejected && createErrorMessage("The server did not accept that key."),
    ],
    submitLabel: "Unlock",
    onSubmit() {
      setApiKey(keyInput.value.trim(), { isPersistent: rememberCheckbox.checked });
      $("forget-key").hidden = false;
    },
  });
  if (!(await dialog.closed)) throw new Error("This server needs a key.");
}

export function initKeyDialog() {
  authHooks.promptForKey = promptForKey;
  $("forget-key").hidden = !getApiKey();
  $("forget-key").onclick = () => {
    clearApiKey();
    location.reload();
  };
}
