/** @file One function for each REST call that the page makes. */

import { sendRequest } from "./client.js";

const getClassPath = (name) => `classes/${encodeURIComponent(name)}`;
const getExamplesPath = (name) => `${getClassPath(name)}/examples`;
const getListPath = (name) => `lists/${encodeURIComponent(name)}`;

// Model

export const getModel = () => sendRequest("GET", "model");
export const getAttributes = async () => (await sendRequest("GET", "attributes")).attributes;

// Images. `body` is an image file.

export const classifyImage = (body, query, signal) =>
  sendRequest("POST", "classify", { body, query, signal });
export const computeGaze = (body, query, signal) =>
  sendRequest("POST", "gaze", { body, query, signal });
export const getCachedImageGaze = (query, signal) => sendRequest("GET", "gaze", { query, signal });
export const convertToPreview = (body) => sendRequest("POST", "preview", { body });
export const describeImage = async (body, box) =>
  (await sendRequest("POST", "describe", { body, query: { box } })).attributes;

// Classes. `json` is a class description: `{ name, traits, attributes, text }`.

export const getClasses = async () => (await sendRequest("GET", "classes")).classes;
export const getClass = (name) => sendRequest("GET", getClassPath(name));
export const createClass = (json, query) => sendRequest("POST", "classes", { json, query });
export const updateClass = (name, json) => sendRequest("PUT", getClassPath(name), { json });
export const deleteClass = (name) => sendRequest("DELETE", getClassPath(name));
export const importClasses = (body, query) => sendRequest("POST", "classes", { body, query });
export const exportClasses = (query) =>
  sendRequest("GET", "classes", { query: { format: "csv", ...query } });
export const describeClass = async (name, query) =>
  (await sendRequest("GET", "describe", { query: { class: name, ...query } })).attributes;
export const findSimilarClasses = (json, signal) =>
  sendRequest("POST", "lookalikes", { json, signal });

// Example images

export function addExamples(className, files) {
  const body = new FormData();
  for (const file of files) body.append("image", file);
  return sendRequest("POST", getExamplesPath(className), { body });
}

/** Resolve to `{ id, blob }` for each example. An `<img>` request could not send the API key. */
export async function getExamples(className) {
  const path = getExamplesPath(className);
  const getExample = async (id) => ({ id, blob: await sendRequest("GET", `${path}/${id}`) });
  return Promise.all((await sendRequest("GET", path)).examples.map(getExample));
}

export const deleteExample = (className, id) =>
  sendRequest("DELETE", `${getExamplesPath(className)}/${id}`);

// Class lists

export const getListNames = async () => (await sendRequest("GET", "lists")).lists;
export const getList = (name) => sendRequest("GET", getListPath(name));
export const putList = (name, classes) =>
  sendRequest("PUT", getListPath(name), { json: { classes } });
export const deleteList = (name) => sendRequest("DELETE", getListPath(name));
