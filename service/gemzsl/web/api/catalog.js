/** @file Client-side cache of the server's model metadata, classes and list names. */

import { normalizeText } from "../common/text.js";
import { Vocabulary } from "../common/vocabulary.js";
import * as api from "./endpoints.js";

/** `classes` holds the unseen classes first, then the seen ones, each sorted by name. */
export const catalog = { model: null, vocabulary: null, classes: [], lists: [] };

const events = new EventTarget();
let cachedJson = "";
let latestRefreshId = 0;

export async function loadModel() {
  const [model, attributes] = await Promise.all([api.getModel(), api.getAttributes()]);
  Object.assign(catalog, { model, vocabulary: new Vocabulary(attributes) });
}

/**
 * Reload the classes and list names, and notify the subscribers if they changed. Pass `force`
 * after an edit that these responses do not reflect, such as new traits or list members.
 */
export async function refreshCatalog({ force = false } = {}) {
  const refreshId = ++latestRefreshId;
  if (force) cachedJson = "";
  const [classes, lists] = await Promise.all([api.getClasses(), api.getListNames()]);
  const json = JSON.stringify([classes, lists]);
  if (refreshId < latestRefreshId || json === cachedJson) return;
  cachedJson = json;
  catalog.lists = lists;
  catalog.classes = classes
    .map((classInfo) => ({ ...classInfo, normalizedName: normalizeText(classInfo.name) }))
    .sort((a, b) => a.seen - b.seen || (a.normalizedName < b.normalizedName ? -1 : 1));
  events.dispatchEvent(new Event("change"));
}

/** Call `listener` now and after every change to the classes or lists. */
export function subscribeToCatalog(listener) {
  events.addEventListener("change", listener);
  listener();
}

/** Split a list's `members` into the current names of existing classes, and deleted names. */
export function resolveListMembers(members) {
  const indexBy = (field) => new Map(catalog.classes.map((info) => [info[field], info.name]));
  const [byName, byNormalizedName] = [indexBy("name"), indexBy("normalizedName")];
  const resolveName = (name) => byName.get(name) ?? byNormalizedName.get(normalizeText(name));
  return {
    existingNames: members.map(resolveName).filter(Boolean),
    deletedNames: members.filter((name) => !resolveName(name)),
  };
}
