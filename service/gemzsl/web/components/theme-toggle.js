/** @file The light/dark toggle. The system's color scheme applies until the user overrides it. */

import { $ } from "../common/dom.js";

const STORAGE_KEY = "gemzsl.theme";

export function initThemeToggle() {
  const { style } = document.documentElement;
  style.colorScheme = localStorage.getItem(STORAGE_KEY) ?? "";
  $("toggle-theme").onclick = () => {
    const systemScheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const nextScheme = (style.colorScheme || systemScheme) === "dark" ? "light" : "dark";
    style.colorScheme = nextScheme === systemScheme ? "" : nextScheme;
    localStorage.setItem(STORAGE_KEY, style.colorScheme);
  };
}
