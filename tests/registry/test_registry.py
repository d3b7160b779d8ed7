import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemzsl import GemzslError, Recognizer
from gemzsl.descriptions.description import Description
from gemzsl.descriptions.normalization import normalize_class_name
from gemzsl.options import ClassifyOptions
from gemzsl.registry import pending_classes, snapshot
from gemzsl.registry.snapshot import INITIAL_REVISION, ClassSnapshot, SnapshotChanges
from gemzsl.schemas import ClassSummary
from tests.fixtures import toy
from tests.fixtures.model_files import copy_with_edited_manifest
from tests.fixtures.postgres import find_postgres_directory
from tests.registry.helpers import get_registered_names

SPECIES = toy.UNSEEN[0]


def get_scores(recognizer, image):
    predictions = recognizer.classify(image, top_k=1000).predictions
    return {prediction.name: prediction.score for prediction in predictions}


def test_two_recognizers_share_every_change(model, state_location, image_bytes):
    with (
        Recognizer.load(model, state=state_location) as writer,
        Recognizer.load(model, state=state_location) as reader,
    ):
        for name, species in zip("ABC", toy.UNSEEN, strict=False):
            writer.add_class(name, toy.get_vector(species))
        before = get_scores(reader, image_bytes)
        writer.classes.remove("a")
        writer.add_class("B", toy.get_vector(SPECIES), replace=True)
        writer.add_class("D", toy.get_vector(toy.UNSEEN[1]))
        after = get_scores(reader, image_bytes)
    assert "A" not in after
    assert [after[name] for name in "BCD"] == pytest.approx(
        [before[name] for name in "ACB"], abs=1e-4
    )


def test_resolved_candidates_ignore_later_changes(recognizer, image_bytes):
    recognizer.add_class("Before", toy.get_vector(SPECIES))
    options = ClassifyOptions(top_k=100)
    candidates = recognizer.resolve_candidates(options)
    recognizer.add_classes(
        [{"name": f"After {index}", "attributes": toy.get_vector(SPECIES)} for index in range(2)]
    )
    predictions = recognizer.classify_with_options(image_bytes, options, candidates).predictions
    names = {prediction.name for prediction in predictions}
    assert names - set(map(toy.get_name, toy.SEEN)) == {"Before"}


def test_scores_match_names_during_concurrent_writes(recognizer, image_bytes):
    classes = [
        {"name": toy.get_name(species), "attributes": toy.get_vector(species)}
        for species in toy.UNSEEN
    ]
    recognizer.add_classes(classes)
    expected, stop_event = get_scores(recognizer, image_bytes), threading.Event()

    def reregister_classes():
        while not stop_event.is_set():
            for fields in classes:
                recognizer.classes.remove(fields["name"])
                recognizer.add_classes([fields])

    with ThreadPoolExecutor() as pool:
        future = pool.submit(reregister_classes)
        try:
            for _ in range(30):
                actual = get_scores(recognizer, image_bytes)
                assert actual == pytest.approx({name: expected[name] for name in actual}, abs=1e-4)
                recognizer.classify(image_bytes, explain=True, mode="zsl")
        finally:
            stop_event.set()
        future.result()


def test_incompatible_classes_are_inactive_and_preserved_under_another_model(
    model, state_location, tmp_path
):
    def rename_attribute_and_seen_class(manifest):
        manifest["attributes"][0] |= {"name": "has_crown_color::pink", "value": "pink"}
        manifest["seen_classes"][0] = "Promoted"

    other_model = copy_with_edited_manifest(
        model, tmp_path / "other", rename_attribute_and_seen_class
    )
    with Recognizer.load(model, state=state_location) as first:
        first.add_class("Vector", toy.get_vector(SPECIES))
        first.add_class("Fits", traits=["tail color: red"])
        first.add_class("Promoted", traits=["tail color: blue"])
    with Recognizer.load(other_model, state=state_location) as second:
        summaries = {
            summary.name: summary for summary in second.classes.summaries() if not summary.seen
        }
    assert summaries["Fits"].active
    assert "has_crown_color::red" in summaries["Vector"].reason
    assert "trained on" in summaries["Promoted"].reason
    with Recognizer.load(model, state=state_location) as reopened:
        assert all(summary.active for summary in reopened.classes.summaries())
        assert reopened.classes.get("vector").attributes == toy.get_vector(SPECIES)


def test_examples_are_reembedded_by_a_new_model_version(
    fake_model, state_location, tmp_path, image_bytes
):
    newer_model = copy_with_edited_manifest(
        fake_model, tmp_path / "newer_model", lambda manifest: manifest.update(version="2")
    )
    with Recognizer.load(fake_model, state=state_location) as first:
        first.add_class("A", traits=["tail color: red"])
        base_score = get_scores(first, image_bytes)["A"]
        first.examples.add("A", [toy.draw_bird(SPECIES, seed)[0] for seed in range(3)])
        refined_score = get_scores(first, image_bytes)["A"]
        temperature = first.manifest.calibration.gzsl_temperature
    with Recognizer.load(newer_model, state=state_location) as second:
        assert get_scores(second, image_bytes)["A"] == pytest.approx(refined_score, abs=1e-4)
        second.examples.remove("A")
        assert get_scores(second, image_bytes)["A"] == pytest.approx(base_score, abs=1e-4)
    # Three examples have a weight of 3 / 4, and match the image in all three attributes.
    assert refined_score - base_score == pytest.approx(3 / 4 * 3 / temperature, abs=1e-4)


def test_registration_is_atomic_and_dry_run_stores_nothing(recognizer):
    recognizer.add_class("Old", toy.get_vector(SPECIES))
    new_classes = [
        {"name": f"New {index}", "attributes": toy.get_vector(SPECIES)} for index in range(1200)
    ]
    with pytest.raises(GemzslError, match="Item 1201: The class 'Old'"):
        recognizer.add_classes([*new_classes, {"name": "OLD", "traits": ["tail color: red"]}])
    recognizer.classes.add(map(Description.parse, new_classes), dry_run=True)
    assert get_registered_names(recognizer) == ["Old"]
    assert {result.status for result in recognizer.add_classes(iter(new_classes))} == {"created"}
    assert {result.status for result in recognizer.add_classes(new_classes)} == {"unchanged"}


def test_class_limit_is_enforced(recognizer, monkeypatch):
    monkeypatch.setattr(pending_classes, "MAX_CLASSES", 3)
    classes = [{"name": name, "traits": ["tail color: red"]} for name in "ABCD"]
    recognizer.add_classes(classes[:3])
    for excess_classes in (classes, iter(classes), classes[3:]):
        with pytest.raises(GemzslError, match="at most 3 classes"):
            recognizer.add_classes(excess_classes)
    assert get_registered_names(recognizer) == list("ABC")


def test_names_are_stored_verbatim_and_unstorable_names_are_not_found(recognizer):
    names = ["Mésange", "シジュウカラ", "a/b", "100%s", "'; --", "🐦" * 200, "\\x00", "_a", "Zebra"]
    for name in names:
        recognizer.add_class(name, traits=["tail color: red"])
        recognizer.lists.put(name, [name])
    assert (
        get_registered_names(recognizer)
        == recognizer.lists.names()
        == sorted(names, key=normalize_class_name)
    )
    lookups = recognizer.classes.get, recognizer.classes.remove, recognizer.examples.ids
    for look_up in (*lookups, recognizer.lists.get, recognizer.lists.remove):
        for text in ("a\0b", "\ud800", "x" * 10_000):
            with pytest.raises(GemzslError) as error:
                look_up(text)
            assert error.value.status == 404
    with pytest.raises(GemzslError, match="not in the cache"):
        recognizer.gaze(image_id="\0\ud800")


@pytest.mark.parametrize("later_write_count", [1, 2, 3])
def test_restored_backup_is_detected_at_any_revision(
    model, state_location, tmp_path, later_write_count
):
    def copy_database(source, target):
        with closing(sqlite3.connect(source)) as reader, closing(sqlite3.connect(target)) as writer:
            reader.backup(writer)

    def run_postgres_tool(program, *arguments):
        subprocess.run(
            [find_postgres_directory() / program, "--dbname", state_location, *arguments],
            check=True,
        )

    backup, traits = tmp_path / "backup", ["tail color: red"]
    with (
        Recognizer.load(model, state=state_location) as idle,
        Recognizer.load(model, state=state_location) as busy,
    ):
        busy.add_class("Saved", traits=traits)
        if isinstance(state_location, str):
            run_postgres_tool(
                "pg_dump", "--format=custom", "--exclude-table-data=photos", "-f", backup
            )
        else:
            copy_database(state_location / "classes.sqlite", backup)
        idle.add_class("Saved", traits=["tail color: blue"], replace=True)
        idle.add_class("Undone", traits=traits)
        if isinstance(state_location, str):
            run_postgres_tool("pg_restore", "--clean", "--single-transaction", backup)
        else:
            copy_database(backup, state_location / "classes.sqlite")
        for number in range(later_write_count):
            busy.add_class(f"Later {number}", traits=traits)
        image = toy.draw_bird(SPECIES, 0)[0]
        assert get_scores(idle, image) == pytest.approx(get_scores(busy, image), abs=1e-4)
        assert "Undone" not in get_registered_names(idle)


@given(st.lists(st.tuples(st.sets(st.integers(0, 30)), st.sets(st.integers(0, 30))), max_size=6))
def test_rows_keep_their_names_across_blocks(updates):
    def create_rows(numbers):
        return np.array([[number, 1] for number in numbers], np.float32).reshape(-1, 2)

    current, expected = ClassSnapshot(["-1"], ["-1"], [create_rows([-1])], np.ones(1), 1), {-1}
    with patch.object(snapshot, "BLOCK_ROWS", 4):
        for removed, written in updates:
            changes = SnapshotChanges(
                INITIAL_REVISION,
                removed_keys=set(map(str, removed)),
                summaries={name: ClassSummary(name=name, seen=False) for name in map(str, written)},
                prototypes=np.array_split(create_rows(written), 5),
                biases=[np.ones(len(written))],
            )
            current = current.with_changes(changes)
            expected = expected - removed | written
    numbers = [int(name) for name in current.names]
    assert sorted(numbers) == sorted(expected)
    assert list(current.compute_logits(np.array([1, -1], np.float32))) == numbers
    matrix = np.concatenate(current.blocks)
    assert [matrix[current.get_class_index(str(number)), 0] for number in numbers] == numbers
