"""Browser fixtures for the web page tests."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import gemzsl.images.decode  # noqa: F401 (registers the HEIC plugin with Pillow)
from tests.fixtures import toy
from tests.fixtures.support import require_program

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
]

expect.set_options(timeout=30_000)


# Module scope: Playwright keeps an event loop running, which would conflict with other tests.
@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium")
    require_program(executable, "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)


@pytest.fixture
def open_page(browser):
    """Yield a function that opens `path` on the server of `client` in a new browser context.

    The test fails on an uncaught script error, a CSP violation or a cross-origin request.
    """
    contexts, errors = [], []

    def record_csp_violation(message):
        if "Content Security" in message.text:
            errors.append(message.text)

    def open_in_new_context(client, path="/", **context_options):
        base_url = str(client.base_url)

        def record_cross_origin_request(request):
            if not request.url.startswith((base_url, "blob:")):
                errors.append(request.url)

        contexts.append(browser.new_context(base_url=base_url, **context_options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", record_csp_violation)
        page.on("request", record_cross_origin_request)
        page.goto(path)
        return page

    yield open_in_new_context
    for context in contexts:
        context.close()
    assert errors == []


@pytest.fixture
def page(open_page, client):
    """The loaded Identify page. Lists that the test creates are deleted afterward."""
    page = open_page(client)
    expect(page.get_by_role("heading", name="What is in your photo?")).to_be_visible()
    yield page
    for name in client.get("/lists").json()["lists"]:
        client.delete(f"/lists/{name}")


@pytest.fixture
def image_paths(tmp_path):
    """A JPEG, a PNG and a HEIC file, each of a different unseen species."""
    paths = [tmp_path / name for name in ("one.jpg", "=two, é.png", "three.heic")]
    for path, species in zip(paths, toy.UNSEEN, strict=False):
        toy.draw_bird(species, 100)[0].save(path)
    return paths
