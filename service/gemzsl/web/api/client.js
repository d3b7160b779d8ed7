/** @file HTTP client with authentication, retries and error handling. */

import { sleep } from "../common/async.js";
import { getAuthHeaders, reauthenticate } from "./auth.js";

const MAX_RETRIES = 3;

/** A failed request. `code` is the REST error code, `unreachable` or `unreadable_file`. */
class ApiError extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/**
 * Send a request. On status 401, prompt for the API key and retry. On status 503, wait for
 * `Retry-After` and retry up to `MAX_RETRIES` times.
 *
 * @param {string} method
 * @param {string} path A relative URL, so that the page also works behind a path prefix.
 * @param {object} [options] Null and undefined values in `query` are omitted.
 * @returns {Promise<object | Blob | null>} Parsed JSON, null for status 204, otherwise a Blob.
 * @throws {ApiError}
 */
export async function sendRequest(method, path, { query = {}, body, json, signal } = {}) {
  const params = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  const url = params.size ? `${path}?${params}` : path;
  body ??= JSON.stringify(json);
  let retryCount = 0;
  while (true) {
    const headers = getAuthHeaders();
    const response = await fetchResponse(url, { method, headers, signal, body });
    const isJson = response.headers.get("Content-Type")?.includes("json");
    if (response.status === 204) return null;
    if (response.ok) return isJson ? response.json() : response.blob();
    if (response.status === 401) {
      await reauthenticate(headers);
    } else if (response.status === 503 && retryCount++ < MAX_RETRIES) {
      await sleep(1000 * (Number(response.headers.get("Retry-After")) || 1));
    } else {
      const { code, detail } = isJson ? await response.json() : {};
      throw new ApiError(code, detail ?? `The server answered with error ${response.status}.`);
    }
  }
}

/** Call `fetch`, and convert a failure other than an abort to an `ApiError`. */
async function fetchResponse(url, options) {
  try {
    return await fetch(url, options);
  } catch (error) {
    if (options.signal?.aborted) throw error;
    // `fetch` reports an unreadable file as a network error. Reading it tells the two apart.
    await options.body?.arrayBuffer?.().catch(() => {
      const message = "The file has changed or moved since you chose it. Choose it again.";
      throw new ApiError("unreadable_file", message);
    });
    const message =
      "The server cannot be reached. Check that it is running and that you are online.";
    throw new ApiError("unreachable", message);
  }
}

/** Resolve to the result of `promise`, or to null if it rejects with the error code `code`. */
export const ignoreErrorCode = (code, promise) =>
  promise.catch((error) => {
    if (error.code === code) return null;
    throw error;
  });
