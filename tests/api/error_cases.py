"""A request for each error code that a client can cause on a server with the `birds` model."""

import io
import zipfile

from PIL import Image

from tests.fixtures.support import create_png_with_size, encode_image

JPEG_BYTES = encode_image(Image.linear_gradient("L"), "JPEG")
RED_TRAITS, BLUE_TRAITS = ({"traits": [f"crown color: {color}"]} for color in ("red", "blue"))
TIT_NAME = {"name": "Eurasian Blue Tit"}
# The error cases need a registered class, a list with only a seen class, and an empty list.
SETUP_REQUESTS = [
    ("PUT", "/classes/Eurasian Blue Tit", BLUE_TRAITS),
    ("PUT", "/lists/Seen", {"classes": ["Blue Jay"]}),
    ("PUT", "/classes/Dodo", RED_TRAITS),
    ("PUT", "/lists/Extinct", {"classes": ["Dodo"]}),
    ("DELETE", "/classes/Dodo", None),
]


def create_oversized_workbook():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("sheet", b"")
        archive.getinfo("sheet").file_size = 2**30
    return file.getvalue()


def build_classify_case(query="", **request):
    return "POST", "/classify", f"/classify?{query}", request or {"content": JPEG_BYTES}


def build_register_case(**request):
    return "POST", "/classes", "/classes", request


EXAMPLES_PATH = "/classes/{name}/examples"
# Maps each error code to (method, OpenAPI path, URL, keyword arguments of the request).
ERROR_CASES = {
    "foreign_host": build_classify_case(headers={"Host": "birds.example"}),
    "foreign_origin": build_classify_case(headers={"Origin": "https://birds.example"}),
    "forwarded_request": build_classify_case(headers={"Via": "1.1 proxy"}),
    "head_too_large": build_classify_case(headers={"Cookie": "x" * 2**20}),
    "invalid_http": build_classify_case(
        headers={"Transfer-Encoding": "chunked", "Content-Length": "0"}
    ),
    "body_too_large": build_classify_case(content=bytes(100 * 2**20 + 1)),
    "not_found": ("GET", "/gaze", "/gase", {}),
    "method_not_allowed": ("PATCH", "/gaze", "/gaze", {}),
    "image_not_found": ("GET", "/gaze", "/gaze?image_id=1", {}),
    "class_not_found": ("GET", "/classes/{name}", "/classes/Eurasian Blue Tot", {}),
    "example_not_found": (
        "GET",
        EXAMPLES_PATH + "/{example_id}",
        f"/classes/{TIT_NAME['name']}/examples/1",
        {},
    ),
    "list_not_found": build_classify_case("list=Seem"),
    "class_exists": build_register_case(json=TIT_NAME | RED_TRAITS),
    "duplicate_class": build_register_case(json=[TIT_NAME | BLUE_TRAITS, TIT_NAME | RED_TRAITS]),
    "seen_class": build_register_case(json={"name": "Blue Jay", **RED_TRAITS}),
    "no_unseen_classes": build_classify_case("mode=zsl&list=Seen"),
    "no_candidates": build_classify_case("list=Extinct"),
    "too_many_pixels": build_classify_case(content=create_png_with_size(9000, 9000)),
    "too_many_photos": (
        "POST",
        "/classify/batch",
        "/classify/batch",
        {"files": [("image", b"x")] * 257},
    ),
    "too_many_classes": build_register_case(json=[{}] * 100_001),
    "too_many_examples": (
        "POST",
        EXAMPLES_PATH,
        f"/classes/{TIT_NAME['name']}/examples",
        {"files": [("image", b"x")] * 51},
    ),
    "table_too_large": build_register_case(content=create_oversized_workbook()),
    "json_too_large": build_register_case(json=TIT_NAME | {"attributes": [0] * 500_001}),
    "json_too_deep": build_register_case(content="[" * 300),
    "empty_image": build_classify_case(content=b""),
    "not_an_image": build_classify_case(content=b"%PDF-1.7"),
    "damaged_image": build_classify_case(content=JPEG_BYTES[:900]),
    "invalid_base64": build_classify_case(json={"image": "bird.jpg"}),
    "invalid_box": build_classify_case("box=300,300,400,400"),
    "invalid_name": build_register_case(json=RED_TRAITS),
    "name_too_long": build_register_case(json={"name": "x" * 201} | RED_TRAITS),
    "text_too_long": build_register_case(json=TIT_NAME | {"text": "x" * 100_001}),
    "invalid_description": build_register_case(json=TIT_NAME | {"attributes": [1] * 311}),
    "unknown_attribute": build_register_case(json=TIT_NAME | {"traits": ["crwon color: blue"]}),
    "unknown_class": build_classify_case("classes=Blue Joy"),
    "invalid_table": build_register_case(content="species,notes\nRobin,red\n"),
    "not_utf8": build_register_case(
        content="name,traits\nMésange,crown color: blue\n".encode("latin-1")
    ),
    "invalid_list": ("PUT", "/lists/{name}", "/lists/Garden", {"json": ["Blue Jay"]}),
    "invalid_option": build_classify_case("top_k=0"),
    "invalid_json": build_register_case(content="{'name': 'Robin'}"),
    "invalid_form": build_classify_case(
        content=JPEG_BYTES, headers={"Content-Type": "multipart/form-data"}
    ),
    "missing_file": build_classify_case(files={"photo": JPEG_BYTES}),
    "too_many_files": build_classify_case(files=[("image", JPEG_BYTES)] * 2),
}
