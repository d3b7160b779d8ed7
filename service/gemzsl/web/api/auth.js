/** @file API key storage and the `Authorization` header. */

const STORAGE_KEY = "gemzsl.key";

/** Set by the UI: `promptForKey(wasRejected)` resolves once the user has entered a key. */
export const authHooks = { promptForKey: null };

let pendingPrompt = null;

export const getApiKey = () =>
  sessionStorage.getItem(STORAGE_KEY) ?? localStorage.getItem(STORAGE_KEY);

export function clearApiKey() {
  sessionStorage.removeItem(STORAGE_KEY);
  localStorage.removeItem(STORAGE_KEY);
}

/** Store `apiKey` on the device if `isPersistent`, otherwise until the tab closes. */
export function setApiKey(apiKey, { isPersistent }) {
  clearApiKey();
  (isPersistent ? localStorage : sessionStorage).setItem(STORAGE_KEY, apiKey);
}

export function getAuthHeaders() {
  const apiKey = getApiKey();
  if (!apiKey) return {};
  // Header values are byte strings, and the server compares the UTF-8 encoding of the key.
  return { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(apiKey))}` };
}

/**
 * Prompt for an API key, unless the stored key has changed since `rejectedHeaders` were sent.
 * Concurrent callers share one prompt.
 */
export async function reauthenticate(rejectedHeaders) {
  if (rejectedHeaders.Authorization !== getAuthHeaders().Authorization) return;
  const wasRejected = Boolean(rejectedHeaders.Authorization);
  pendingPrompt ??= authHooks.promptForKey(wasRejected).finally(() => (pendingPrompt = null));
  await pendingPrompt;
}
