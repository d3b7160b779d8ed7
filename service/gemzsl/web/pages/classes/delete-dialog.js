/** @file The dialog that confirms and performs the deletion of registered classes. */

import { refreshCatalog } from "../../api/catalog.js";
import { ignoreErrorCode } from "../../api/client.js";
import * as api from "../../api/endpoints.js";
import { h } from "../../common/dom.js";
import { formatClassCount } from "../../common/text.js";
import { openDialog } from "../../components/dialog.js";
import { showToast } from "../../components/feedback.js";

/** Resolve to whether all `classes` were deleted. Closing the dialog stops the deletion. */
export function openDeleteDialog(classes) {
  const isSingle = classes.length === 1;
  const formatSubject = (count) => (isSingle ? classes[0].name : formatClassCount(count));
  const warning =
    `${isSingle ? "Its description" : "Their descriptions"} and example photos ` +
    "will be erased for everyone who uses this server.";
  const progress = h("progress", { max: classes.length, value: 0, hidden: true });

  // `progress.value` is the index of the next class, so a retry resumes after a failure.
  async function deleteClasses() {
    progress.hidden = isSingle;
    try {
      while (progress.value < classes.length && progress.isConnected) {
        await ignoreErrorCode("class_not_found", api.deleteClass(classes[progress.value].name));
        progress.value++;
      }
    } finally {
      await refreshCatalog();
    }
    showToast(`Deleted ${formatSubject(progress.value)}.`);
  }

  return openDialog({
    title: `Delete ${formatSubject(classes.length)}?`,
    body: [h("p", {}, warning), progress],
    submitLabel: "Delete",
    isDestructive: true,
    onSubmit: deleteClasses,
  }).closed;
}
