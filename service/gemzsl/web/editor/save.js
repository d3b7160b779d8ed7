/** @file Creating, updating and renaming a class on the server. */

import { refreshCatalog, resolveListMembers } from "../api/catalog.js";
import { ignoreErrorCode } from "../api/client.js";
import * as api from "../api/endpoints.js";
import { confirmAction } from "../components/dialog.js";

/** Resolve to the saved class, or to null if the user declines to replace an existing one. */
export async function saveNewClass(description) {
  const savedClass = await ignoreErrorCode("class_exists", api.createClass(description));
  if (savedClass) return savedClass;
  const warning = "A class of this name has another description.";
  if (!(await confirmAction(`Replace ${description.name}?`, warning, "Replace"))) return null;
  return api.createClass(description, { replace: true });
}

/**
 * Save the class `oldName` as `newName`, with `fields` or, if that is null, with its stored
 * description. Resolves like `saveNewClass`.
 */
export async function saveExistingClass(oldName, newName, fields) {
  const { attributes, traits, text } = fields ?? (await api.getClass(oldName));
  const description = { name: newName, attributes, traits, text };
  if (await isSameClass(oldName, newName)) return api.updateClass(oldName, description);
  const savedClass = await saveNewClass(description);
  if (savedClass) await migrateClass(oldName, savedClass.name);
  return savedClass;
}

/** Return the `100.` of `100.Bolt`. A lookup may omit it, but it is part of the name. */
const getNumberPrefix = (name) => name.trim().match(/^\d{3}\.(?=\p{L})/u)?.[0];

/** Resolve to whether the server normalizes both names to the same class. */
async function isSameClass(oldName, newName) {
  if (newName === oldName) return true;
  if (getNumberPrefix(newName) !== getNumberPrefix(oldName)) return false;
  return (await ignoreErrorCode("class_not_found", api.getClass(newName)))?.name === oldName;
}

/**
 * Move the examples and list memberships of `oldName` to `newName`. The old class is deleted
 * last, so that a failure in an earlier step loses no data.
 */
async function migrateClass(oldName, newName) {
  await refreshCatalog();
  const blobs = (await api.getExamples(oldName)).map((example) => example.blob);
  if (blobs.length) await api.addExamples(newName, blobs);
  for (const listName of await api.getListNames()) {
    const { existingNames } = resolveListMembers((await api.getList(listName)).classes);
    if (!existingNames.includes(oldName)) continue;
    const members = existingNames.map((name) => (name === oldName ? newName : name));
    await api.putList(listName, members);
  }
  await api.deleteClass(oldName);
}
