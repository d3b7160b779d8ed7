"""Path matching never assigns one camera's boxes to another camera's image of the same name."""

import json
from pathlib import Path

import pytest

from gemzsl import GemzslError
from gemzsl.batch.task_queue import TaskQueue
from gemzsl.cli.classify_steps import load_boxes

IMAGE = "100MEDIA/IMG_0001.JPG"
SITE1, SITE2 = f"cameras/site1/{IMAGE}", f"cameras/site2/{IMAGE}"


@pytest.fixture
def match_boxes(tmp_path, monkeypatch):
    """Return each image's box ids. `entries` maps a detector's path to a box id, or to None."""
    monkeypatch.chdir(tmp_path)

    def match(images, inputs, entries, boxes_file="md.json"):
        for path in map(Path, images):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        document = [
            {"file": path, "detections": [{"bbox": [box_id, 0, 9, 9]}] if box_id else []}
            for path, box_id in entries.items()
        ]
        Path(boxes_file).write_text(json.dumps({"images": document}))
        with TaskQueue.open([Path(path) for path in inputs.split()]) as tasks:
            load_boxes(tasks, Path(boxes_file), 0.2)
            return [(task.path.as_posix(), *task.coordinates[:1]) for task in tasks.iter_pending()]

    return match


@pytest.mark.parametrize("prefix", ["D:\\survey\\", "/mnt/survey/", "/mnt/cameras/", ""])
@pytest.mark.parametrize("boxes_file", ["md.json", "cameras/md.json"])
@pytest.mark.parametrize("images", [[SITE1], [SITE1, SITE2]], ids=["one site", "two sites"])
@pytest.mark.parametrize("inputs", ["cameras", "cameras/site1", "cameras/site1/100MEDIA", SITE1])
def test_each_camera_gets_only_its_boxes(match_boxes, prefix, boxes_file, images, inputs):
    entries = {f"{prefix}site{number}/{IMAGE}": number for number in (2, 1)}
    expected = [(path, number) for number, path in enumerate(images, 1) if path.startswith(inputs)]
    assert match_boxes(images, inputs, entries, boxes_file) == expected


def test_two_input_directories_of_one_name(match_boxes):
    entries = {f"D:/survey/site1/{IMAGE}": 1}
    inputs = "cameras/site1/100MEDIA cameras/site2/100MEDIA"
    assert match_boxes([SITE1, SITE2], inputs, entries) == [(SITE1, 1), (SITE2,)]


def test_an_image_without_boxes_does_not_get_another_cameras(match_boxes):
    images = [f"site1/spring/{name}.JPG" for name in "abc"]
    entries = {f"D:/site2/spring/{name}.JPG": 2 for name in "abc"}
    entries |= {"D:/site1/spring/a.JPG": 1, "D:/site1/spring/b.JPG": None}
    expected = [(images[0], 1), (images[1],), (images[2],)]
    assert match_boxes(images, "site1/spring", entries) == expected


def test_a_deleted_images_box_does_not_move_to_another_camera(match_boxes):
    other_image = "cameras/site2/100MEDIA/IMG_0002.JPG"
    entries = {IMAGE: 1, "100MEDIA/IMG_0002.JPG": 2}
    actual = match_boxes([SITE1, other_image], "cameras", entries, "cameras/site1/md.json")
    assert actual == [(SITE1, 1), (other_image,)]


def test_a_copied_memory_card_matches(match_boxes):
    assert match_boxes([SITE1], "cameras/site1/100MEDIA", {f"E:/DCIM/{IMAGE}": 1}) == [(SITE1, 1)]


@pytest.mark.parametrize(
    ("images", "inputs", "paths", "boxes_file", "expected_message"),
    [
        (
            ["copy/spring/a.JPG"],
            "copy/spring",
            ["D:/site1/spring/a.JPG", "D:/site2/spring/b.JPG"],
            "md.json",
            "copy/spring may be the directory D:/site1/spring or D:/site2/spring",
        ),
        (
            [SITE1],
            "cameras",
            [f"D:/2025/site1/{IMAGE}", f"D:/2026/site1/{IMAGE}"],
            "md.json",
            "may be the directory D:/2025/site1 or D:/2026/site1",
        ),
        (
            [SITE1],
            "cameras/site1/100MEDIA",
            [f"D:/survey/site2/{IMAGE}"],
            "md.json",
            "site2/100MEDIA may be another camera's directory.*only the standard name 100MEDIA",
        ),
        ([SITE1], "cameras/site1", [f"D:/survey/site2/{IMAGE}"], "md.json", "No box"),
        (
            ["site1/spring/a.JPG", "site2/spring/a.JPG"],
            "site1/spring",
            ["D:/site2/spring/a.JPG"],
            "md.json",
            "No box",
        ),
        (
            [SITE1, SITE2],
            "cameras/site2",
            [IMAGE],
            "cameras/site1/md.json",
            f"may be {SITE2} or {SITE1}",
        ),
    ],
)
def test_an_ambiguous_match_is_an_error(
    match_boxes, images, inputs, paths, boxes_file, expected_message
):
    with pytest.raises(GemzslError, match=expected_message):
        match_boxes(images, inputs, dict.fromkeys(paths, 1), boxes_file)
