"""Playwright helpers for common user actions on the web page."""

import csv

from playwright.sync_api import expect


def get_button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def navigate_to(page, link_name):
    page.get_by_role("link", name=link_name, exact=True).click()


def choose_files(page, control, files):
    with page.expect_file_chooser() as chooser:
        control.click()
    chooser.value.set_files(files)


def add_images(page, files):
    choose_files(page, get_button(page, "Choose photos"), files)
    wait_for_results(page)


def wait_for_results(page):
    """Wait until every image has a result or an error."""
    expect(get_button(page, "Download CSV")).to_be_enabled()


def download_file(page, control):
    """Click `control` and return the path of the downloaded file."""
    with page.expect_download() as download_info:
        control.click()
    return download_info.value.path()


def download_results(page):
    """Return the rows of the results CSV, once every image is classified."""
    wait_for_results(page)
    with download_file(page, get_button(page, "Download CSV")).open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def toggle_trait(editor, trait):
    """Search for `trait`, given as "group: value", and click its chip."""
    group, value = trait.split(": ")
    editor.get_by_label("Search traits").fill(trait)
    get_button(editor.get_by_role("group", name=group.capitalize(), exact=True), value).click()


def submit_dialog(page, label="Save class"):
    """Click the button `label` and wait until no dialog is open."""
    get_button(page, label).click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def fits_viewport_width(page):
    """Return whether neither the document nor a dialog overflows horizontally."""
    return page.evaluate(
        "[document.documentElement, ...document.querySelectorAll('dialog .body')]"
        ".every((element) => element.scrollWidth <= element.clientWidth)"
    )
