"""Tests of the class editor dialog."""

import re

import pytest
from playwright.sync_api import expect

from tests.fixtures import toy
from tests.fixtures.support import run_server
from tests.web.helpers import (
    add_images,
    download_results,
    get_button,
    navigate_to,
    submit_dialog,
    toggle_trait,
)

SPECIES = toy.UNSEEN[0]


def get_attribute_names(client, name):
    return set(client.get("/describe", params={"class": name}).json()["attributes"])


def test_new_class_updates_displayed_results(page, client, image_paths):
    add_images(page, image_paths)
    rows_before = download_results(page)
    get_button(page, "Describe a new class").click()
    editor = page.get_by_role("dialog")
    editor.get_by_label("Name").fill("<img src=x> Tit")
    get_button(editor, "Save class").click()
    expect(editor.get_by_role("alert")).to_have_text("Enter a text, or pick at least one trait.")
    for trait in toy.get_traits(SPECIES):
        toggle_trait(editor, trait)
    expect(editor.locator(".chip .swatch:visible")).to_have_count(1)
    lookalikes = client.post("/lookalikes", json={"traits": toy.get_traits(SPECIES)}).json()
    expect(editor.locator(".suggestions .name")).to_have_text(
        [similar["name"] for similar in lookalikes["confused_with"]]
    )
    submit_dialog(page)

    rows_after = download_results(page)
    for path, row in zip(image_paths, rows_after[::5], strict=True):
        expected = client.post("/classify", content=path.read_bytes()).json()["predictions"][0]
        assert (row["name"], float(row["probability"])) == (
            expected["name"],
            pytest.approx(expected["probability"], abs=1e-4),
        )
    assert rows_after != rows_before
    page.get_by_label("Choose among").select_option(label="Your 1 unseen class")
    expect(page.locator(".ranking .name")).to_have_text(["<img src=x> Tit"])
    expect(page.locator(".ranking .badge")).to_have_text(["unseen"])


def test_prefill_from_image_or_similar_class(page, client, image_paths):
    add_images(page, image_paths[:1])
    get_button(page, "Describe a new class").click()
    page.get_by_role("textbox", name="Name").fill("Seen Today")
    get_button(page, "Start from this photo").click()
    expect(page.get_by_text("3 of 3 groups described")).to_be_visible()
    page.get_by_label("Keep this photo as an example").check()
    submit_dialog(page)
    suggested = client.post("/describe", content=image_paths[0].read_bytes()).json()["attributes"]
    assert get_attribute_names(client, "Seen Today") == set(suggested)
    assert client.get("/classes/Seen Today").json()["examples"] == 1

    similar_name = toy.get_name(toy.SEEN[0])
    get_button(page, "Describe a new class").click()
    editor = page.get_by_role("dialog", name="Describe a new class")
    editor.get_by_label("Name").fill("seen today")
    get_button(editor, "Start from a similar class").click()
    editor.get_by_label("Search for a similar class").fill(similar_name)
    editor.get_by_role("button", name=similar_name).click()
    expect(page.get_by_text(f"These are the traits of {similar_name}")).to_be_visible()
    toggle_trait(editor, "tail color: green")
    page.keyboard.press("Escape")
    get_button(page.get_by_role("dialog", name="Discard your changes?"), "Cancel").click()
    get_button(editor, "Save class").click()
    submit_dialog(page, "Replace")
    assert get_attribute_names(client, "Seen Today") == get_attribute_names(
        client, similar_name
    ) ^ {"has_tail_color::green"}


def test_editing_preserves_proportions_of_unmodified_groups(page, client):
    vector = toy.get_vector(SPECIES)
    client.post("/classes", json={"name": "a/b?", "attributes": vector})
    navigate_to(page, "Classes")
    get_button(page, "Edit a/b?").click()
    submit_dialog(page)
    assert client.get("/classes/a%2Fb%3F").json()["attributes"] == vector

    other_color = next(color for color in toy.COLORS if color != SPECIES[2])
    get_button(page, "Edit a/b?").click()
    editor = page.get_by_role("dialog")
    editor.get_by_label("Search traits").fill(f"tail {other_color}")
    editor.get_by_role("button", name=other_color).click()
    submit_dialog(page)
    saved = client.get("/classes/a%2Fb%3F").json()
    expected = {
        name: percent / 100 for name, percent in zip(toy.ATTRIBUTES[:8], vector, strict=False)
    }
    assert saved["attributes"] == pytest.approx(expected)
    assert set(saved["traits"]) == {
        f"has_tail_color::{color}" for color in (other_color, SPECIES[2])
    }


def test_editor_has_control_for_every_attribute_kind(open_page, mixed_model, tmp_path, image_paths):
    with run_server("--model", mixed_model, "--state", tmp_path / "state") as client:
        page = open_page(client)
        add_images(page, image_paths[:1])
        expect(page.get_by_label("Heatmap")).to_contain_text("Where the model looks")
        get_button(page, "Describe a new class").click()
        editor = page.get_by_role("dialog")
        editor.get_by_label("Name").fill("Bolt")
        toggle_trait(editor, "material: steel")
        editor.get_by_label("Search traits").fill("")
        editor.get_by_role("spinbutton", name="Length mm").fill("120.5")
        editor.get_by_role("spinbutton", name="Rust").fill("0.5")
        get_button(editor, "No").click()
        submit_dialog(page)
        saved = client.get("/classes/Bolt").json()
        assert saved["attributes"] == {"length_mm": 120.5, "rust": 0.005, "threaded": False}
        page.get_by_label("Choose among").select_option(label="Your 1 unseen class")
        expect(page.locator(".explanation")).to_contain_text("Why Bolt?")
        expect(page.locator(".explanation")).to_contain_text(re.compile("Threaded: no|mm: 120.5"))

        navigate_to(page, "Classes")
        get_button(page, "Bolt").click()
        expect(page.get_by_role("definition")).to_have_text(["steel", "120.5", "no", "0.5%"])
        get_button(page, "Edit").click()
        get_button(page, "Unknown").click()
        submit_dialog(page)
        assert client.get("/classes/Bolt").json()["attributes"] == {
            "length_mm": 120.5,
            "rust": 0.005,
        }
