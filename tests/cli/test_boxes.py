"""Reading detector boxes files, and classifying their boxes."""

import csv
import json
import logging

import pytest
from PIL import Image

from gemzsl import GemzslError
from gemzsl.batch.task_queue import TaskQueue
from gemzsl.cli.classify_steps import load_boxes
from gemzsl.images.decode import decode_image
from tests.fixtures import toy

MEGADETECTOR = {
    "images": [
        {"file": "north/b.png", "failure": "Failure image access"},
        {
            "file": "north\\a.png",
            "detections": [
                {"category": "1", "conf": 0.9, "bbox": [0.1, 0.2, 0.5, 0.5]},
                {"category": "1", "conf": 0.01, "bbox": [0, 0, 0.1, 0.1]},
            ],
        },
    ]
}
COCO = {
    "images": [{"id": 7, "file_name": "north/a.png"}],
    "annotations": [{"image_id": 7, "bbox": [20, 20, 100, 50]}, {"image_id": 7}],
}
ANIMAL, PERSON, VEHICLE = [0.1, 0.2, 0.5, 0.5], [0, 0, 0.5, 0.5], [0.5, 0.5, 0.5, 0.5]
DETECTIONS = [("north/a.png", 1, ANIMAL), ("north/a.png", 2, PERSON), ("north/b.png", 3, VEHICLE)]
CATEGORIES = {1: "animal", 2: "Person", 3: "vehicle"}
MEGADETECTOR_IMAGES = [
    {"file": path, "detections": [{"category": f"{category}", "conf": 0.9, "bbox": box}]}
    for path, category, box in DETECTIONS
]


def encode_coco(box, path="north/a.png", **size):
    images = [{"id": 7, "file_name": path, **size}]
    return json.dumps({"images": images, "annotations": [{"image_id": 7, "bbox": box}]})


@pytest.fixture
def get_pixel_boxes(tmp_path):
    """A function that applies a boxes file to three 200 x 100 images and returns pixel boxes."""
    for name in ("north/a.png", "north/b.png", "south/a.png"):
        (path := tmp_path / "cards" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (200, 100)).save(path)

    def get_boxes(text, **options):
        (boxes_path := tmp_path / "boxes").write_text(text, "utf-8")
        with TaskQueue.open([tmp_path / "cards"]) as tasks:
            load_boxes(tasks, boxes_path, 0.2, **options)
            return [
                decode_image(task.path, 32, task.get_box()).box if task.box_text else None
                for task in tasks.iter_pending()
            ]

    return get_boxes


@pytest.mark.parametrize(
    "text",
    [
        "path,x0,y0,x1,y1\nnorth/a.png,20,20,120,70\nnorth/b.png,,,,\nwest/a.png,1,1,9,9\n",
        "\ufeffSpring\r\n\r\nY1;X1;Y0;X0;File\r\n70;120,2;20;20;cards/north/a.png\r\n",
        "filename\txmin\tymin\txmax\tymax\nD:\\trip\\cards\\north\\a.png\t20\t20\t120\t70\n",
        "image,x1,y1,x2,y2,conf\n./north/a.png,0.1,0.2,0.6,0.7,0.8\nb.png,0,0,1,1,0.1\n",
        "path,x,y,width,height\nnorth/a.png,20,20,100,50\nnorth/a.png,20,20,100,50\n",
        json.dumps(MEGADETECTOR),
        json.dumps(COCO),
        encode_coco([20, 20, 100, 50], width=200, height=100),
        encode_coco([10, 10, 50, 25], width=100, height=50),
        encode_coco([64, 128, 320, 320], width=640, height=640),
        encode_coco([0.1, 0.2, 0.5, 0.5], width=100, height=50),
        encode_coco([20, 20, 100, 50], width=0, height=None),
    ],
)
def test_all_file_formats_yield_the_same_box(get_pixel_boxes, text):
    assert get_pixel_boxes(text) == [(20, 20, 120, 70), None, None]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("path,x0,y0,x1,y1\na.png,1,1,9,9\n", "Row 2: 'a.png' may be .*a.png or .*a.png"),
        ("path,x0,y0,x1,y1\nz.png,1,1,9,9\n", "No box .* matches an input image"),
        ("path,x0,y0,x1,y1\nb.png,1,one,9,9\n", "Row 2: y0 is 'one'"),
        ('path,x0,y0,x1,y1\nb.png,1,1,"1,200",9\n', "thousands"),
        ("path;x0;y0;x1;y1\nb.png;1;1;1.200;90\n", "thousands"),
        ("path,x0,y0,x1,y1\nb.png,1,1,9\n", "y1 is ''"),
        ("path,x_center,y_center,w,h\nb.png,1,1,9,9\n", "requires the columns"),
        ('{"images": [{"name": "b.png"}]}', "'file' is missing"),
    ],
)
def test_invalid_file_error_names_the_cause(get_pixel_boxes, text, expected_message):
    with pytest.raises(GemzslError, match=expected_message):
        get_pixel_boxes(text)


@pytest.mark.parametrize(
    "document",
    [
        {"images": MEGADETECTOR_IMAGES},
        {"images": MEGADETECTOR_IMAGES, "detection_categories": CATEGORIES},
        {
            "images": [{"id": path, "file_name": path} for path in ("north/a.png", "north/b.png")],
            "categories": [{"id": key, "name": name} for key, name in CATEGORIES.items()],
            "annotations": [
                {"image_id": path, "category_id": category, "bbox": box}
                for path, category, box in DETECTIONS
            ],
        },
        "path,label,x,y,w,h\n"
        + "".join(
            f"{path},{CATEGORIES[category]},{','.join(map(str, box))}\n"
            for path, category, box in DETECTIONS
        ),
    ],
    ids=["MegaDetector", "MegaDetector with categories", "COCO", "table"],
)
def test_people_and_vehicles_are_skipped_and_counted(get_pixel_boxes, caplog, document):
    caplog.set_level(logging.INFO, "gemzsl")
    text = document if isinstance(document, str) else json.dumps(document)
    assert get_pixel_boxes(text) == [(20, 20, 120, 70), None]
    assert "vehicles, skipped: 2. Images with no other box, skipped: 1." in caplog.text
    expected = [(20, 20, 120, 70), (0, 0, 100, 50), (100, 50, 200, 100), None]
    assert get_pixel_boxes(text, all_categories=True) == expected


def test_detection_categories_override_the_defaults(get_pixel_boxes):
    categories = {1: "bird", 2: "mammal", 3: "reptile"}
    document = {"images": MEGADETECTOR_IMAGES, "detection_categories": categories}
    assert len(get_pixel_boxes(json.dumps(document))) == 4


def test_the_command_classifies_a_person_only_with_all_categories(run_cli, tmp_path, image_bytes):
    (image_path := tmp_path / "a.png").write_bytes(image_bytes)
    images = [{"file": "a.png", "detections": [{"category": "2", "bbox": PERSON}]}]
    (boxes_file := tmp_path / "md.json").write_text(json.dumps({"images": images}))
    argv = "classify", image_path, "--boxes", boxes_file, "--format", "jsonl"
    result = run_cli(*argv)
    assert (result.returncode, result.stdout) == (0, "")
    assert "--all-categories" in result.stderr
    assert json.loads(run_cli(*argv, "--all-categories").stdout)["box"] == PERSON


def test_a_declared_size_that_is_rotated_is_the_images_error(run_cli, tmp_path, image_bytes):
    (image_path := tmp_path / "a.png").write_bytes(image_bytes)
    boxes_file = tmp_path / "coco.json"
    boxes_file.write_text(encode_coco([10, 10, 50, 50], "a.png", width=96, height=128))
    result = run_cli("classify", image_path, "--boxes", boxes_file, "--format", "jsonl")
    assert "declares 96 x 128" in json.loads(result.stdout)["error"]["detail"]


def test_each_box_gets_the_prediction_for_its_crop(run_cli, recognizer, tmp_path):
    image = Image.new("RGB", (400, 200))
    for index, species in enumerate(toy.SEEN[:2]):
        image.paste(toy.draw_bird(species, 0)[0], (200 * index, 50))
    image.save(path := tmp_path / "two.png")
    boxes = ["0,50,128,146", "200,50,328,146", "500,0,600,9"]
    (boxes_path := tmp_path / "boxes.csv").write_text(
        "\n".join(["path,x0,y0,x1,y1", *(f"two.png,{box}" for box in boxes)])
    )
    argv = "classify", path, "--boxes", boxes_path, "--top-k", 1, "-o", tmp_path / "out.csv"
    run_cli(*argv)
    assert "has 3 results; 0 remain" in run_cli(*argv).stderr
    *rows, error_row = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    for row, box in zip(rows, boxes[:2], strict=True):
        assert ",".join(list(row.values())[-4:]) == box
        expected = recognizer.classify(path, box=json.loads(f"[{box}]")).predictions[0]
        assert float(row["probability"]) == pytest.approx(expected.probability, abs=1e-4)
    assert "holds no pixel" in error_row["error"]
