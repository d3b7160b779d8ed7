import sqlite3
import tempfile
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gemzsl import Recognizer
from gemzsl.inference.signatures import ClassInputs
from gemzsl.options import ClassifyOptions
from gemzsl.registry.packed_inputs import pack_inputs
from tests.fixtures import toy


def copy_database(source, target):
    with closing(sqlite3.connect(source)) as reader, closing(sqlite3.connect(target)) as writer:
        reader.backup(writer)


def assert_round_trip(rows):
    inputs = ClassInputs(rows[:, :3], rows[:, 3:6], rows[:, 6:-1], rows[:, -1])
    unpacked = [packed.unpack(3, rows.shape[1] - 7) for packed in pack_inputs(inputs)]
    np.testing.assert_array_equal(np.vstack([np.column_stack(item) for item in unpacked]), rows)


def test_a_list_names_the_same_class_after_a_restore(model, tmp_path, image_bytes):
    database, backup = tmp_path / "classes.sqlite", tmp_path / "backup"
    with Recognizer.load(model, state=tmp_path) as recognizer:
        for name in ("Zebra Finch", "Avocet"):
            recognizer.add_class(name, traits=["tail color: red"])
        recognizer.lists.put("mine", ["Zebra Finch"])
        recognizer.classify(image_bytes, class_list="mine")
        copy_database(database, backup)
        recognizer.add_class("Undone", traits=["tail color: blue"])
        copy_database(backup, database)
        (prediction,) = recognizer.classify(image_bytes, class_list="mine").predictions
    assert prediction.name == "Zebra Finch"


def test_explanations_from_one_snapshot_ignore_later_writes(recognizer, image_bytes):
    recognizer.add_class("Tit", traits=["tail color: red"])
    recognizer.examples.add("Tit", [image_bytes])
    options = ClassifyOptions(mode="zsl", explain=True)
    candidates = recognizer.resolve_candidates(options)
    expected = recognizer.classify(image_bytes, mode="zsl", explain=True).predictions
    evidence = expected[0].explanation.for_ + expected[0].explanation.against
    assert [item.attribute for item in evidence] == ["has_tail_color::red"]
    for write in (
        lambda: recognizer.add_class("Tit", traits=["crown color: blue"], replace=True),
        lambda: recognizer.examples.remove("Tit"),
        lambda: recognizer.classes.remove("Tit"),
    ):
        write()
        assert (
            recognizer.classify_with_options(image_bytes, options, candidates).predictions
            == expected
        )


def test_inputs_reproduce_the_row_of_an_earlier_snapshot(recognizer, image_bytes):
    registry = recognizer.classes
    recognizer.add_class("Tit", toy.get_vector(toy.UNSEEN[0]))
    recognizer.examples.add("Tit", [image_bytes])
    earlier = registry.get_snapshot()
    recognizer.add_class("Tit", traits=["crown color: blue"], replace=True)
    recognizer.examples.remove("Tit")
    for snapshot in (earlier, registry.get_snapshot()):
        actual = registry.encode_classes(registry.get_class_inputs("Tit", snapshot)).prototype[0]
        np.testing.assert_array_equal(
            actual, np.vstack(snapshot.blocks)[snapshot.get_class_index("Tit")]
        )


@given(
    arrays(
        np.float32,
        st.tuples(st.integers(1, 5), st.integers(8, 20)),
        elements=st.sampled_from([0, 1]) | st.floats(allow_nan=False, width=32),
    )
)
def test_packing_is_lossless(rows):
    assert_round_trip(rows)


@pytest.mark.parametrize("directory_name", [".", "missing"])
def test_a_large_batch_is_packed_with_or_without_temporary_storage(
    tmp_path, monkeypatch, directory_name
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / directory_name))
    assert_round_trip(np.random.default_rng(0).random((300, 1000), np.float32))
    assert not list(tmp_path.iterdir())
