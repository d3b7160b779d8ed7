"""Tests of the page with an API key, a path prefix, a touch screen, dark mode and a keyboard."""

from playwright.sync_api import expect

from tests.fixtures.support import run_server
from tests.web.helpers import (
    add_images,
    download_results,
    fits_viewport_width,
    get_button,
    navigate_to,
)

MAX_TAB_PRESSES = 30


def test_page_prompts_for_api_key(open_page, model, tmp_path, image_paths):
    with run_server(
        "--model", model, "--state", tmp_path / "state", GEMZSL_API_KEY="clé"
    ) as client:
        page = open_page(client)
        for key in ("wrong", "clé"):
            page.get_by_label("API key", exact=True).fill(key)
            get_button(page, "Unlock").click()
            if key == "wrong":
                expect(page.get_by_role("alert")).to_contain_text("did not accept")
        expect(get_button(page, "Choose photos")).to_be_visible()
        page.reload()
        add_images(page, image_paths)
        expect(page.locator("#heatmap")).to_be_visible()
        assert page.evaluate("localStorage.length") == 0
        get_button(page, "Forget the API key").click()
        expect(get_button(page, "Unlock")).to_be_visible()


def test_page_works_behind_path_prefix(page, image_paths):
    def strip_prefix(route):
        origin, prefix, path = route.request.url.partition("/lab/birds/")
        route.continue_(url=f"{origin}/{path}") if prefix else route.abort()

    page.route("http://**/*", strip_prefix)
    page.goto("/lab/birds/")
    add_images(page, image_paths)
    assert len(download_results(page)) == 15


def test_page_and_api_docs_make_no_cross_origin_requests(open_page, client):
    assert "default-src 'none'" in client.get("/").headers["content-security-policy"]
    expect(open_page(client, "/docs").get_by_text("/classify/batch", exact=True)).to_be_visible()


def test_mobile_layout_touch_input_and_theme_toggle(open_page, client, image_paths):
    def get_background_brightness():
        return page.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")

    client.post("/classes", json={"name": "Long" * 50, "traits": ["crown color: red"]})
    viewport = {"width": 340, "height": 700}
    page = open_page(client, viewport=viewport, is_mobile=True, has_touch=True, color_scheme="dark")
    add_images(page, image_paths)
    assert fits_viewport_width(page)
    for link_name, button_name in (("Lists", "New list"), ("Classes", "New class")):
        navigate_to(page, link_name)
        assert fits_viewport_width(page)
        get_button(page, button_name).tap()
        assert fits_viewport_width(page)
        get_button(page, "Close").tap()
    assert get_background_brightness() < 50
    get_button(page, "Switch between light and dark").tap()
    navigate_to(page, "Identify")
    get_button(page, "Draw a box").tap()
    frame = page.locator("#image-frame").bounding_box()
    cdp_session = page.context.new_cdp_session(page)
    for phase, offsets in (("Start", [20]), ("Move", [60]), ("Move", [120]), ("End", [])):
        points = [{"x": frame["x"] + offset, "y": frame["y"] + offset} for offset in offsets]
        cdp_session.send(
            "Input.dispatchTouchEvent", {"type": f"touch{phase}", "touchPoints": points}
        )
    expect(get_button(page, "Use whole photo")).to_be_visible()
    page.reload()
    expect(get_button(page, "Choose photos")).to_be_visible()
    assert get_background_brightness() > 200


def test_class_can_be_created_with_keyboard_only(page, client):
    def tab_to_and_activate(text):
        for _ in range(MAX_TAB_PRESSES):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent") == text:
                return page.keyboard.press("Enter")
        raise AssertionError(f"{text!r} not focused within {MAX_TAB_PRESSES} Tab presses")

    tab_to_and_activate("Describe a new class")
    page.keyboard.type("Tit")
    for text in ("blue", "Tail color", "red", "Save class"):
        tab_to_and_activate(text)
    expect(page.get_by_text("Saved Tit.")).to_be_visible()
    expect(get_button(page, "Describe a new class")).to_be_focused()
    traits = client.get("/classes/Tit").json()["traits"]
    assert traits == ["has_crown_color::blue", "has_tail_color::red"]
