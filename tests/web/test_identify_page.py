"""Tests of the Identify page."""

import re
from itertools import chain

import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect

from tests.fixtures import toy
from tests.fixtures.support import wait_until
from tests.web.helpers import add_images, choose_files, download_results, get_button

DISPATCH_FILE_EVENT_SCRIPT = """([eventType, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], `${eventType}.png`, {type: "image/png"}));
    const options = {dataTransfer: data, clipboardData: data, bubbles: true, cancelable: true};
    const EventClass = eventType === "drop" ? DragEvent : ClipboardEvent;
    document.body.dispatchEvent(new EventClass(eventType, options));
}"""


def classify_file(client, path, **params):
    return client.post("/classify", content=path.read_bytes(), params=params).json()


def test_page_displays_and_exports_results(page, client, image_paths, tmp_path):
    (broken_path := tmp_path / "broken.jpg").write_text("no photo")
    add_images(page, [*image_paths, broken_path])
    expected = [classify_file(client, path)["predictions"] for path in image_paths]
    expected_names = [prediction["name"] for prediction in chain.from_iterable(expected)]
    expected_error = classify_file(client, broken_path)
    assert expected_error["code"] == "not_an_image"
    expect(page.locator(".ranking .name")).to_have_text(expected_names[:5])
    expect(page.locator(".ranking .badge")).to_have_text(["seen"] * 5)
    *rows, error_row = download_results(page)
    assert [row["name"] for row in rows] == expected_names
    assert [row["path"] for row in rows[::5]] == ["one.jpg", "'=two, é.png", "three.heic"]
    assert float(rows[0]["probability"]) == pytest.approx(expected[0][0]["probability"], abs=1e-4)
    assert error_row["error"] == expected_error["detail"]

    page.get_by_title("three.heic").click()
    expect(page.get_by_alt_text("three.heic")).to_have_js_property("naturalWidth", 128)
    page.get_by_title("broken.jpg").click()
    expect(page.get_by_role("alert")).to_have_text(expected_error["detail"])
    get_button(page, "Remove this photo").click()
    expect(page.locator("#progress")).to_have_text("3 photos")
    get_button(page, "Clear all").click()
    get_button(page, "Clear").click()
    expect(get_button(page, "Choose photos")).to_be_visible()


def test_images_can_be_dropped_pasted_and_captured(page, image_bytes):
    for event_type in ("drop", "paste"):
        page.evaluate(DISPATCH_FILE_EVENT_SCRIPT, [event_type, list(image_bytes)])
    get_button(page, "Take a photo").click()
    expect(page.locator("video")).to_have_js_property("readyState", 4)
    get_button(page, "Use this picture").click()
    expect(page.locator("#progress")).to_have_text("3 photos")
    names = [row["path"].split()[0] for row in download_results(page) if row["rank"] == "1"]
    assert names == ["drop.png", "paste.png", "camera"]


def test_dropped_directory_adds_images_with_exif_orientation(page, tmp_path):
    (directory := tmp_path / "card/day 1").mkdir(parents=True)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    toy.draw_bird(toy.SEEN[0], 0)[0].save(directory / "a.JPG", exif=exif)
    for name in ("._a.JPG", "Thumbs.db"):
        (directory / name).touch()
    drag = {"x": 300, "y": 300, "data": {"items": [], "dragOperationsMask": 1}}
    drag["data"]["files"] = [str(directory.parent)]
    cdp_session = page.context.new_cdp_session(page)
    for event_type in ("dragEnter", "dragOver", "drop"):
        cdp_session.send("Input.dispatchDragEvent", {"type": event_type} | drag)
    assert {row["path"] for row in download_results(page)} == {"card/day 1/a.JPG"}
    frame = page.locator("#image-frame").bounding_box()
    assert frame["width"] / frame["height"] == pytest.approx(96 / 128, abs=0.01)


def test_box_can_be_drawn_with_mouse_or_keyboard(page, client, image_paths):
    def get_box_and_probability():
        row = download_results(page)[0]
        return [int(row[edge]) for edge in ("x0", "y0", "x1", "y1")], float(row["probability"])

    add_images(page, image_paths[:1])
    frame = page.locator("#image-frame").bounding_box()
    for fraction, mouse_action in ((0.75, page.mouse.down), (0.25, page.mouse.up)):
        page.mouse.move(
            frame["x"] + fraction * frame["width"], frame["y"] + fraction * frame["height"]
        )
        mouse_action()
    expect(get_button(page, "Use whole photo")).to_be_visible()
    result = classify_file(client, image_paths[0], box="32,24,96,72")
    expected = result["predictions"][0]["probability"]
    assert get_box_and_probability() == ([32, 24, 96, 72], pytest.approx(expected, abs=1e-4))
    get_button(page, "Use whole photo").click()
    assert "x0" not in download_results(page)[0]

    get_button(page, "Draw a box").press("Enter")
    for key in ("ArrowRight", "Shift+ArrowDown"):
        page.keyboard.press(key)
    assert get_box_and_probability()[0] == [35, 24, 99, 74]


def test_trait_heatmap_is_shown_after_cached_image_expires(page, client, image_paths):
    def read_heatmap():
        expect(page.locator("#heatmap")).to_be_visible()
        return page.locator("#heatmap").evaluate("canvas => canvas.toDataURL()")

    add_images(page, image_paths[:1])
    gaze_heatmap = read_heatmap()
    page.get_by_label("Opacity").fill("25")
    expect(page.locator("#heatmap")).to_have_css("opacity", "0.25")
    page.route("**/gaze?*image_id=*", lambda route: route.continue_(url=f"{route.request.url}x"))
    page.locator(".evidence button").first.click()
    assert read_heatmap() != gaze_heatmap
    result = classify_file(client, image_paths[0], explain=True)
    explanation = result["predictions"][0]["explanation"]
    evidence = (explanation["for"] + explanation["against"])[0]
    expect(page.get_by_label("Heatmap")).to_have_value(re.compile(evidence["attribute"]))
    left = page.locator("#peak-marker").evaluate("marker => parseFloat(marker.style.left)")
    assert left == pytest.approx(100 * evidence["x"] / 128, abs=0.01)


def test_unknown_image_shows_none_of_these(page, image_paths):
    def mark_unknown(route):
        route.fulfill(json=route.fetch().json() | {"unknown": True})

    page.route("**/classify?*", mark_unknown)
    add_images(page, image_paths[:1])
    expect(page.get_by_role("heading", name="None of these")).to_be_visible()
    expect(page.locator(".ranking")).to_have_count(0)
    get_button(page, "Show the nearest classes anyway").click()
    expect(page.locator(".ranking li")).to_have_count(5)


def test_progress_and_connection_error_are_shown(open_page, fake_model_client, tmp_path):
    page, species, image_path = open_page(fake_model_client), toy.SEEN[7], tmp_path / "bird.png"
    toy.draw_bird(species, 100)[0].save(image_path)
    pending_routes = []
    page.route("**/classify?*", lambda route: pending_routes.append(route))
    choose_files(page, get_button(page, "Choose photos"), [image_path])
    # Playwright runs route handlers only during an API call, such as `page.title()`.
    wait_until(lambda: page.title() and pending_routes)
    expect(page.get_by_text("Identifying 1 of 1")).to_be_visible()
    pending_routes[0].abort()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.unroute("**/classify?*")
    get_button(page, "Try again").click()
    assert download_results(page)[0]["name"] == toy.get_name(species)
