/** @file Entry point: loads the catalog, initializes the pages and routes by the URL hash. */

import { catalog, loadModel, refreshCatalog } from "./api/catalog.js";
import { $, addActionListener, h, render } from "./common/dom.js";
import { createButton, createErrorMessage } from "./components/elements.js";
import { initKeyDialog } from "./components/key-dialog.js";
import { initThemeToggle } from "./components/theme-toggle.js";
import { openClassEditor } from "./editor/class-editor.js";
import { initClassesPage } from "./pages/classes/page.js";
import { initIdentifyPage } from "./pages/identify/page.js";
import { initListsPage } from "./pages/lists/page.js";

const PAGES = ["identify", "classes", "lists"];

function showCurrentPage() {
  const current = PAGES.find((name) => location.hash === `#${name}`) ?? PAGES[0];
  for (const name of PAGES) {
    $(`${name}-page`).hidden = name !== current;
    document.querySelector(`nav a[href="#${name}"]`).ariaCurrent = name === current ? "page" : null;
  }
}

async function startApp() {
  try {
    await Promise.all([loadModel(), refreshCatalog()]);
  } catch (error) {
    const retryButton = createButton("Try again", startApp, { class: "primary" });
    return render($("startup"), createErrorMessage(error.message), retryButton);
  }
  const { name, version, terms } = catalog.model;
  document.title = `${name} · gemzsl`;
  const modelName = h("strong", { title: `Version ${version}` }, name);
  render($("model-info"), "Model ", modelName, `. ${terms}`);
  initIdentifyPage();
  initClassesPage();
  initListsPage();
  addActionListener("new-class", () => openClassEditor());
  addEventListener("hashchange", showCurrentPage);
  // Other clients change classes too. Errors are ignored here: the next user action reports them.
  for (const eventType of ["focus", "hashchange"]) {
    addEventListener(eventType, () => refreshCatalog().catch(() => {}));
  }
  $("startup").remove();
  showCurrentPage();
}

initThemeToggle();
initKeyDialog();
startApp();
