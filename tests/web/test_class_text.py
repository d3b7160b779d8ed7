"""Tests of the class editor's text field."""

from playwright.sync_api import expect

from tests.web.helpers import get_button, navigate_to, toggle_trait


def test_text_is_saved_shown_and_corrected(open_page, fake_model_client):
    page, text = open_page(fake_model_client), "Crown scarlet, tail blue. <img src=x>"
    get_button(page, "Describe a new class").click()
    editor = page.get_by_role("dialog")
    editor.get_by_label("Name").fill("Tit")
    editor.get_by_role("textbox", name="Text").fill(text)
    get_button(editor, "Save class").click()
    result = page.get_by_role("dialog", name="Saved Tit")
    expect(result.get_by_role("listitem")).to_have_text(["crown color: red", "tail color: blue"])

    get_button(result, "Correct").click()
    editor = page.get_by_role("dialog", name="Edit Tit")
    expect(editor.get_by_role("textbox", name="Text")).to_have_value(text)
    toggle_trait(editor, "tail color: green")
    get_button(editor, "Save class").click()
    expect(result.get_by_role("listitem")).to_have_text(["crown color: red"])
    get_button(result, "Done").click()
    detail = fake_model_client.get("/classes/Tit").json()
    assert (detail["text"], detail["traits"]) == (text, ["has_tail_color::green"])

    navigate_to(page, "Classes")
    get_button(page, "Tit").click()
    expect(page.locator(".class-text")).to_have_text(text)
