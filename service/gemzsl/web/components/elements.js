/** @file Factories for small, stateless elements. */

import { h } from "../common/dom.js";

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const MAX_NAME_LENGTH = 200;
const BADGE_TOOLTIPS = {
  seen: "The model was trained on photos of this class",
  unseen: "The model knows this class from its description",
  inactive: "The running model cannot use this class",
};

/** Create an SVG that references the symbol `icon-${name}` in index.html. */
export function createIcon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS(SVG_NAMESPACE, tag));
  svg.classList.add("icon");
  use.setAttribute("href", `#icon-${name}`);
  svg.append(use);
  return svg;
}

export const createButton = (content, onclick, props) =>
  h("button", { type: "button", onclick, ...props }, content);

export const createLinkButton = (content, onclick, props) =>
  createButton(content, onclick, { class: "link", ...props });

export const createChip = (content, onclick, props) =>
  createButton(content, onclick, { class: "chip", ...props });

export function createIconButton(iconName, label, onclick, props) {
  const defaults = { class: "borderless", "aria-label": label, title: label };
  return createButton(createIcon(iconName), onclick, { ...defaults, ...props });
}

export const createSearchInput = (label, oninput) =>
  h("input", { type: "search", "aria-label": label, placeholder: label, oninput });

export const createNameInput = (props) =>
  h("input", { required: true, maxlength: MAX_NAME_LENGTH, autocomplete: "off", ...props });

export const createErrorMessage = (text) =>
  h("p", { class: "error-message", role: "alert" }, createIcon("alert"), h("span", {}, text));

export const createLoadingMessage = (text) =>
  h("p", { class: "loading", role: "status" }, h("span", { class: "spinner" }), text);

/** Create a horizontal bar filled to `fraction`, in [0, 1]. */
export const createBar = (fraction, title) =>
  h("span", { class: "bar", title, "--fraction": fraction });

/** Create the color swatch of an attribute, or return null if it has no color. */
export const createSwatch = ({ color }) =>
  color && h("span", { class: "swatch", "--swatch-color": color });

/** Create the badge that marks a class as seen, unseen or inactive. */
export function createClassBadge({ seen, active = true }) {
  const status = seen ? "seen" : active ? "unseen" : "inactive";
  return h("span", { class: `badge ${status}`, title: BADGE_TOOLTIPS[status] }, status);
}
