"""Training on a custom dataset, and evaluating and calibrating on image directories."""

import json
import logging
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from gemzsl import GemzslError, Recognizer, __version__
from gemzsl.artifacts.model_directory import ModelDirectory
from gemzsl_training.context import TrainingContext
from gemzsl_training.data.dataset import Sample
from gemzsl_training.data.factory import read_training_data
from gemzsl_training.engine.step_cache import StepCache
from gemzsl_training.features.pipeline import extract_features
from gemzsl_training.features.pseudo_gaze import compute_class_separability
from gemzsl_training.features.word_vectors import embed_texts
from gemzsl_training.methods.gem.train import extract_all_features, train_heads
from gemzsl_training.methods.registry import load_recipe
from gemzsl_training.reporting.model_card import render_model_card, render_recalibrated_card
from tests.fixtures import toy
from tests.fixtures.model_files import copy_with_edited_manifest
from tests.fixtures.support import run_gemzsl


@pytest.fixture
def data(parts_data, tmp_path):
    return shutil.copytree(parts_data, tmp_path / "data")


def create_context(data, cache, *overrides):
    recipe = load_recipe(str(data / "recipe.toml"), overrides, 0)
    dataset = read_training_data(data, None, {}).without_test_data()
    return TrainingContext(
        dataset, recipe, torch.device("cpu"), StepCache(cache, __version__), cache
    )


def test_training_logs_the_column_types_and_the_next_command(mixed_model):
    log = mixed_model.with_name("log").read_text()
    for line in ("material +categorical +brass, copper, steel", "length_mm +number +30 to 92",
                 "threaded +yes/no", "rust +proportion", "inventory no +ignored"):  # fmt: skip
        assert re.search(line, log)
    assert "gemzsl classes import" in log


def test_imported_classes_are_classified_and_the_model_has_no_human_gaze(mixed_model, parts_data):
    with Recognizer.load(mixed_model) as model:
        assert not model.manifest.capabilities.human_gaze
        assert sum(result.status == "created" for result in model.import_classes(parts_data)) == 6
        labeled_images = [
            (part, toy.draw_part(part, seed))
            for part in toy.UNSEEN_MACHINE_PARTS
            for seed in range(50, 55)
        ]
        predictions = [
            model.classify(image, mode="zsl").predictions[0].name for _, image in labeled_images
        ]
        is_correct = [
            name == toy.get_part_name(part)
            for name, (part, _) in zip(predictions, labeled_images, strict=True)
        ]
        assert np.mean(is_correct) > 0.4
    assert "Not trained on human gaze" in (mixed_model / "README.md").read_text()


@pytest.mark.parametrize("runtime", ["onnx", "torchscript"])
def test_a_class_may_have_a_partial_description(mixed_model, runtime):
    with Recognizer.load(mixed_model, runtime=runtime) as model:
        for material in toy.MATERIALS:
            model.add_class(material, traits=[f"material: {material}"])
        for material in toy.MATERIALS:
            parts = [part for part in toy.MACHINE_PARTS if part[0] == material]
            images = [toy.draw_part(part, seed) for part in parts for seed in range(60, 64)]
            names = [model.classify(image, mode="zsl").predictions[0].name for image in images]
            assert names.count(material) / len(names) > 0.8, material
        model.add_class("Long", {"length_mm": 120, "threaded": False})
        explanation = (
            model.classify(images[0], classes=["Long"], explain=True).predictions[0].explanation
        )
        assert {
            evidence.attribute: evidence.value
            for evidence in explanation.for_ + explanation.against
        } == {
            "length_mm": 120,
            "threaded": False,
        }
        assert model.gaze(images[0], attribute="length_mm").grid.sum() == pytest.approx(1)
        assert 30 <= model.classes.get("Part A").attributes[3] <= 92


def test_the_report_has_every_section_and_no_external_resources(mixed_model):
    html = mixed_model.with_name("mixed-report.html").read_text()
    for expected in ("unseen classes", "±", "Accuracy by class", "confused pairs",
                  "Seen-unseen accuracy curve", "Reliability diagram",
                  "data:image/jpeg"):  # fmt: skip
        assert expected in html
    assert not re.search(r"https?:|<script|\bnan\b", re.sub(r'"data:[^"]*"', "", html))


def test_all_validation_errors_are_reported_together(data, caplog):
    shutil.copytree(data / "images/Part A", data / "images/Unlisted")
    (data / "images/Part B/3.png").write_bytes(b"not an image")
    Image.open(data / "images/Part C/0.png").save(data / "test/Part C/copy.bmp")
    (data / "images/Part D/.DS_Store").write_bytes(b"")
    with (data / "classes.csv").open("a") as table:
        table.write("Twin,1,titanium,30,no,10%,\nOther twin,2,titanium,30,no,10%,\n")
    with caplog.at_level(logging.INFO), pytest.raises(GemzslError, match="3 problems"):
        read_training_data(data, None, {})
    for expected in ("Unlisted has no row", "3.png is unreadable", "both training and test",
                  "'notes' is ignored", "inventory numbers", "'Twin', 'Other twin' have the same",
                  "No seen class has .*material::titanium"):  # fmt: skip
        assert re.search(expected, caplog.text)


def test_check_exits_before_training(parts_data, tmp_path):
    result = run_gemzsl("train", parts_data, "--check", "--cache", tmp_path / "cache")
    assert (result.returncode, list(tmp_path.iterdir())) == (0, [])
    assert "16 seen classes with 160 training images" in result.stderr


def test_fixations_are_read_in_pixels(data):
    rows = ["path;x;y;duration", "images/Part A/0.png;32;24;200", r"Part A\0.png;64,0;900;200"]
    (data / "gaze.csv").write_text("\n".join(rows))
    first, second, *_ = read_training_data(data, None, {}).seen.train
    assert (first.fixations.tolist(), second.fixation_sequences) == ([[0.25, 0.25]], ())
    (data / "gaze.csv").write_text("path,x,y\nimages/Part A/missing.png,3,4")
    with pytest.raises(GemzslError, match=r"missing\.png"):
        read_training_data(data, None, {})


def test_an_edit_to_the_table_reuses_the_features(mixed_model, parts_data, tmp_path, monkeypatch):
    for name in ("images", "recipe.toml"):
        (tmp_path / name).symlink_to(parts_data / name)
    header, *rows = toy.build_parts_table().replace("steel", "iron").splitlines()
    edited = [f"{header},new", *(f"{row},yes" for row in reversed(rows))]
    (tmp_path / "classes.csv").write_text("\n".join(edited))
    context = replace(
        create_context(tmp_path, mixed_model.with_name("cache")), temporary_directory=tmp_path
    )
    monkeypatch.delattr(Sample, "load_image")
    assert [len(features.views[0].token) for features in extract_all_features(context)] == [
        160,
        160,
    ]


def test_only_the_validation_subset_is_held_in_memory(parts_data, tmp_path):
    overrides = (
        "validation.photos=96",
        "attention.epochs=1",
        "validation.steps=4",
        "look.crop=always",
    )
    context = create_context(parts_data, tmp_path, *overrides)
    features = extract_features(context)
    assert (
        features.validation_subset_size,
        len(features.views[1].token),
        features.encoder.use_crop,
    ) == (
        96,
        160,
        True,
    )
    assert features.labels[:96].bincount().tolist() == [6] * 16
    assert len(train_heads(context, [features]).codebook["prototype"]) == 16


def test_separability_is_high_for_discriminative_features():
    labels = torch.arange(8).repeat(6)
    noise = torch.randn(48, 32, generator=torch.Generator().manual_seed(0))
    assert (
        compute_class_separability(noise + 6 * torch.eye(32)[labels], labels)
        > 90
        > 25
        > compute_class_separability(noise, labels)
    )


def test_the_text_encoder_embeds_synonyms_closer_than_unrelated_words(cub):
    encoder = load_recipe("gem", [], 0).attention.text_encoder
    crimson, red, steel = embed_texts(["crimson", "red", "stainless steel"], encoder)
    assert crimson @ red > crimson @ steel + 0.1


def test_an_image_directory_is_evaluated_and_calibrated_against_the_state(
    mixed_model, parts_data, tmp_path
):
    def run_command(*arguments, model=mixed_model):
        return run_gemzsl(*arguments, "--model", model, "--state", tmp_path / "state")

    failure = run_command("evaluate", parts_data / "test")
    assert failure.returncode == 1
    assert "Part Q is neither a seen nor a registered class" in failure.stderr
    dataset_metrics = json.loads(run_command("evaluate", parts_data, "--json").stdout)
    run_command("classes", "import", parts_data)
    directory_metrics = json.loads(run_command("evaluate", parts_data / "test", "--json").stdout)
    assert [directory_metrics[key] for key in ("t1", "h", "gaze_auc")] == [
        dataset_metrics["t1"],
        dataset_metrics["h"],
        None,
    ]
    assert len(directory_metrics["classes"]) == 22

    def miscalibrate(manifest):
        manifest["calibration"] |= {"gamma": 9, "gzsl_temperature": 0.05}

    miscalibrated = copy_with_edited_manifest(mixed_model, tmp_path / "skewed", miscalibrate)
    manifest = json.loads((miscalibrated / "manifest.json").read_text())
    result = run_command(
        "calibrate", parts_data / "test", "--output", tmp_path / "new", model=miscalibrated
    )
    before, after = (line.split(" | ") for line in result.stdout.splitlines()[2:4])
    assert float(after[4]) > float(before[4])
    assert float(after[5]) < float(before[5])
    with Recognizer.load(tmp_path / "new") as model:
        assert model.manifest.version != manifest["version"]
        assert model.manifest.version in (tmp_path / "new/README.md").read_text()


def test_evaluating_seen_classes_alone_needs_no_torch_and_gives_nulls(mixed_model, data):
    for part in toy.UNSEEN_MACHINE_PARTS:
        shutil.rmtree(data / "test" / toy.get_part_name(part))
    script = "import sys; sys.modules.update(torch=None, scipy=None); import gemzsl.__main__"
    argv = sys.executable, "-c", script, "evaluate", data, "--json", "--model", mixed_model
    metrics = json.loads(subprocess.run(argv, capture_output=True, check=True).stdout)
    assert (metrics["t1"], metrics["h"]) == (None, None)
    assert metrics["seen"] > 15


@pytest.mark.parametrize("heading", ["## Limitations", "## Limits"])  # 0.1.0 wrote "Limits".
def test_recalibration_replaces_only_the_name_version_and_accuracy_of_a_card(mixed_model, heading):
    old = ModelDirectory.open(mixed_model).manifest
    new = old.model_copy(update={"name": "renamed", "version": "0123456789ab"})
    card = render_model_card(old, {}).replace("## Limitations", heading)
    actual = render_recalibrated_card(card, old, new, 20, {"After": {"t1": 50}})
    assert actual.startswith("# renamed\n")
    assert new.version in actual
    assert "Full descriptions" not in actual
    assert actual.endswith(card[card.index(heading) :])
