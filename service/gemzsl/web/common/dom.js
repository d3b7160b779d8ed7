/** @file DOM helpers. Strings always become text nodes, so user input is never parsed as HTML. */

export const $ = (id) => document.getElementById(id);

const flattenChildren = (children) => children.flat(Infinity).filter(Boolean);

/**
 * Create an element, in hyperscript style.
 *
 * @param {string} tag
 * @param {object} [props] `onclick` and the like add listeners, `--name` sets a CSS variable, and
 *   other keys set attributes. Nullish values are skipped, as is false except for `aria-*` keys.
 * @param {...*} children Nodes, strings or nested arrays of them. Falsy values are skipped.
 */
export function h(tag, props = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(props)) {
    if (value == null || (value === false && !name.startsWith("aria-"))) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value);
  }
  element.append(...flattenChildren(children));
  return element;
}

/** Replace the children of `element`, and restore focus to the one with the same `data-key`. */
export function render(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  element.replaceChildren(...flattenChildren(children));
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

/** Add a click listener to every element whose `data-action` is `action`. */
export function addActionListener(action, listener) {
  for (const element of document.querySelectorAll(`[data-action="${action}"]`)) {
    element.addEventListener("click", listener);
  }
}
