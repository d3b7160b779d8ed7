"""Tests of the Classes and Lists pages."""

import re

import pytest
from playwright.sync_api import expect

from tests.fixtures import toy
from tests.fixtures.support import run_server
from tests.fixtures.unrelated_model import register_with_unrelated_model
from tests.web.helpers import (
    add_images,
    choose_files,
    download_file,
    download_results,
    get_button,
    navigate_to,
    submit_dialog,
)


def import_table(page, path):
    get_button(page, "Import").click()
    page.get_by_label("Table").set_input_files(path)
    get_button(page.get_by_role("dialog"), "Import").click()


@pytest.fixture
def isolated_client(model, tmp_path):
    """A client of a server that no other test shares, with its state in `tmp_path`."""
    with run_server("--model", model, "--state", tmp_path / "state") as client:
        yield client


def test_import_browse_and_export_10000_classes(open_page, isolated_client, tmp_path):
    rows = [
        f"Bird {index:05},{'; '.join(toy.get_traits(toy.SPECIES[index % 38]))}"
        for index in range(10_000)
    ]
    (table_path := tmp_path / "many.csv").write_text("\n".join(["name,traits", *rows]))
    page = open_page(isolated_client, "/#classes")
    import_table(page, table_path)
    expect(page.get_by_text("Read 10,000 classes: 10,000 new.")).to_be_visible()
    names = page.locator("#class-browser .title")
    expect(names).to_have_count(50)
    get_button(page, "Next").click()
    expect(names.first).to_have_text("Bird 00050")
    page.get_by_label("Search classes").fill("09876 BIRD")
    expect(names).to_have_text(["Bird 09876"])
    get_button(page, "Delete Bird 09876").click()
    submit_dialog(page, "Delete")
    expect(page.get_by_text("No class has these words.")).to_be_visible()
    page.get_by_label("Search classes").fill("0123")
    get_button(page, "Delete these 11 unseen classes").click()
    submit_dialog(page, "Delete")
    exported = download_file(page, get_button(page, "Export")).read_text()
    assert exported.count("Bird ") == 9_988
    assert "Bird 09876" not in exported


def test_invalid_table_error_names_row_and_value(page, tmp_path):
    (table_path := tmp_path / "bad.csv").write_text("name,crown color\nTit,blue\nFinch,mauve\n")
    navigate_to(page, "Classes")
    import_table(page, table_path)
    expect(page.get_by_role("alert")).to_contain_text(re.compile(r"[Rr]ow 3\b"))
    expect(page.get_by_role("alert")).to_contain_text("mauve")
    template = download_file(page, get_button(page, "Download an empty table")).read_text(
        "utf-8-sig"
    )
    table_path.write_text(f"{template}Tit,blue,,red\n")
    page.get_by_label("Table").set_input_files(table_path)
    get_button(page.get_by_role("dialog"), "Import").click()
    expect(get_button(page, "Edit Tit")).to_be_visible()


def test_add_and_remove_example_images(page, client, image_paths):
    client.post("/classes", json={"name": "Tit", "traits": toy.get_traits(toy.UNSEEN[0])})
    navigate_to(page, "Classes")
    get_button(page, "Tit").click()
    expect(page.get_by_role("definition")).to_have_text(list(toy.UNSEEN[0]))
    choose_files(page, get_button(page, "Add example photos"), image_paths)
    expect(page.get_by_alt_text("Example 3")).to_have_js_property("naturalWidth", 128)
    get_button(page, "Remove example 1").click()
    expect(page.locator(".gallery img")).to_have_count(2)
    assert client.get("/classes/Tit").json()["examples"] == 2


def test_rename_preserves_attributes_examples_and_lists(page, client, image_bytes):
    vector = toy.get_vector(toy.UNSEEN[0])
    client.post("/classes", json={"name": "tit", "attributes": vector})
    client.post("/classes/tit/examples", content=image_bytes)
    client.put("/lists/Garden", json={"classes": ["tit"]})
    navigate_to(page, "Classes")
    for old_name, new_name in (("tit", "Tit"), ("Tit", "Blue Tit")):
        get_button(page, f"Edit {old_name}").click()
        page.get_by_role("textbox", name="Name").fill(new_name)
        submit_dialog(page)
    classes = client.get("/classes").json()["classes"]
    (renamed,) = [class_info for class_info in classes if not class_info["seen"]]
    assert (renamed["name"], renamed["examples"]) == ("Blue Tit", 1)
    assert client.get("/classes/Blue Tit").json()["attributes"] == vector
    assert client.get("/lists/Garden").json()["classes"] == ["Blue Tit"]


def test_create_use_edit_and_delete_list(page, client, image_paths):
    first, second, third = (toy.get_name(species) for species in toy.SEEN[:3])
    add_images(page, image_paths[:1])
    navigate_to(page, "Lists")
    get_button(page, "New list").click()
    page.get_by_role("textbox", name="Name", exact=True).fill("Garden")
    page.get_by_role("checkbox", name=first).check()
    page.get_by_text("Paste names from a checklist").click()
    page.get_by_label("Names, one a line").fill("Dodo")
    get_button(page, "Save list").click()
    expect(page.get_by_role("alert")).to_contain_text("'Dodo'")
    page.get_by_label("Names, one a line").fill(f"{second.upper()}\n\n{third}")
    submit_dialog(page, "Save list")
    get_button(page, "Use Garden").click()
    assert {row["name"] for row in download_results(page)} == {first, second, third}

    navigate_to(page, "Lists")
    get_button(page, "Edit Garden").click()
    page.get_by_role("checkbox", name=third).uncheck()
    submit_dialog(page, "Save list")
    assert client.get("/lists/Garden").json()["classes"] == [first, second]
    get_button(page, "Delete Garden").click()
    submit_dialog(page, "Delete")
    expect(page.get_by_text("There is no list yet.")).to_be_visible()
    navigate_to(page, "Identify")
    assert len(download_results(page)) == 5


def test_export_confirms_before_omitting_inactive_classes(
    open_page, isolated_client, model, tmp_path
):
    register_with_unrelated_model(model, tmp_path / "other", tmp_path / "state", "Crane")
    isolated_client.put("/classes/Tit", json={"traits": ["tail color: red"]})
    page = open_page(isolated_client, "/#classes")
    expect(get_button(page, "Edit Tit")).to_be_visible()
    get_button(page, "Export").click()
    expect(page.get_by_role("dialog")).to_contain_text("inactive classes")
    lines = download_file(page, get_button(page, "Export the others")).read_text().splitlines()
    assert [line.split(",")[0] for line in lines[1:]] == ["Tit"]
