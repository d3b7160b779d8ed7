import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemzsl import GemzslError
from gemzsl.descriptions.normalization import normalize_class_name
from gemzsl_training.data.custom.reader import (
    read_custom_dataset,
    read_labeled_images,
    read_test_dataset,
)
from tests.fixtures import toy
from tests.registry.helpers import get_registered_names

RED, BLUE = ["tail color: red"], ["tail color: blue"]


def get_candidate_names(recognizer, image, **options):
    return [prediction.name for prediction in recognizer.classify(image, **options).predictions]


def format_directory_name(species):
    return f"{toy.SPECIES.index(species) + 1:03}.{toy.get_name(species).replace(' ', '_')}"


def write_training_data(root, class_names, directory_names):
    rows = [
        f"{name},{','.join(species)}"
        for name, species in zip(class_names, toy.SPECIES, strict=False)
    ]
    (root / "classes.csv").write_text("\n".join(["name,crown,breast,tail", *rows]))
    for name, species in zip(directory_names, toy.SPECIES, strict=False):
        (root / "images" / name).mkdir(parents=True)
        for seed in range(2):
            toy.draw_bird(species, seed)[0].save(root / "images" / name / f"{seed}.png")
    return root, root / "classes.csv"


@given(st.lists(st.from_regex(r"[ab][ab !_]{0,3}", fullmatch=True), unique_by=normalize_class_name))
def test_numbers_do_not_change_the_order_of_keys(names):
    # The checksum of an unfinished `classify` output depends on this order.
    numbered = {name: f"{900 - index}.{name}" for index, name in enumerate(names)}
    assert sorted(names, key=lambda name: normalize_class_name(numbered[name])) == sorted(
        names, key=normalize_class_name
    )


def test_names_that_differ_in_their_number_are_separate_classes_and_lists(recognizer, image_bytes):
    names = ["Bolt", "100.Bolt", "200.Bolt"]
    for name, species in zip(names, toy.UNSEEN, strict=False):
        assert recognizer.add_class(name, toy.get_vector(species), replace=True).status == "created"
        recognizer.lists.put(name, [name])
    recognizer.examples.add("100.bolt", [image_bytes])
    assert [recognizer.classes.get(name).examples for name in names] == [0, 1, 0]
    for name, species in zip(names, toy.UNSEEN, strict=False):
        assert recognizer.classes.get(name).attributes == toy.get_vector(species)
        assert get_candidate_names(recognizer, image_bytes, class_list=name) == [name]

    recognizer.classes.remove("200.Bolt")
    for delete in (recognizer.classes.remove, recognizer.examples.remove):
        with pytest.raises(GemzslError, match="There is no"):
            delete("200.Bolt")
    with pytest.raises(GemzslError, match="None of the candidate classes"):
        recognizer.classify(image_bytes, class_list="200.Bolt")
    assert get_registered_names(recognizer) == names[:2]


def test_a_lookup_may_omit_the_number_unless_that_is_ambiguous(recognizer):
    recognizer.add_class("100.Bolt", traits=RED)
    assert recognizer.classes.get("bolt").name == "100.Bolt"
    assert recognizer.examples.ids("bolt") == []
    with pytest.raises(GemzslError, match="There is no class"):
        recognizer.classes.get("200.Bolt")
    recognizer.add_class("200.Bolt", traits=BLUE)
    with pytest.raises(GemzslError, match=r"Nearest: '.00\.Bolt', '.00\.Bolt'"):
        recognizer.classes.get("bolt")


def test_cub_directory_names_find_seen_and_imported_classes(recognizer, toy_data, image_bytes):
    recognizer.import_classes(toy_data)
    seen, imported = map(format_directory_name, (toy.SEEN[0], toy.UNSEEN[0]))
    expected = [toy.get_name(toy.SEEN[0]), toy.get_name(toy.UNSEEN[0])]
    assert [recognizer.classes.get(name).name for name in (seen, imported)] == expected
    assert set(get_candidate_names(recognizer, image_bytes, classes=[seen, imported])) == set(
        expected
    )
    assert recognizer.lists.put("Both", [seen, imported])[0].classes == expected
    with pytest.raises(GemzslError, match="is a seen class"):
        recognizer.add_class(seen, traits=RED)
    with pytest.raises(GemzslError, match="name the same CUB class"):
        recognizer.add_classes([{"name": name, "traits": RED} for name in (imported, expected[1])])

    recognizer.examples.add(imported, [image_bytes])
    for traits in (RED, BLUE):
        registration = recognizer.add_class(imported, traits=traits, replace=True)
        assert (registration.name, registration.status) == (expected[1], "replaced")
    detail = recognizer.classes.get(expected[1])
    assert (detail.traits, detail.examples) == (BLUE, 1)
    recognizer.classes.remove(imported)
    assert set(get_registered_names(recognizer)) == set(map(toy.get_name, toy.UNSEEN[1:]))


def test_importing_cub_finds_a_class_stored_under_its_directory_name(recognizer, toy_data):
    recognizer.add_class(format_directory_name(toy.UNSEEN[0]), traits=RED)
    statuses = [item.status for item in recognizer.import_classes(toy_data, replace=True)]
    assert statuses[32:] == ["replaced"] + ["created"] * 5


def test_training_directories_with_different_numbers_stay_separate(tmp_path, caplog):
    names = [f"{number}00.Bolt" for number in range(1, 9)]
    dataset = read_custom_dataset(*write_training_data(tmp_path, names, names), {})
    assert dataset.seen.names == names
    assert [names[sample.label] for sample in dataset.seen.train] == [
        sample.path.parent.name for sample in dataset.seen.train
    ]
    with pytest.raises(GemzslError, match="7 problems"):
        read_labeled_images(tmp_path / "images", ["Bolt"])
    assert "200.Bolt match the same class" in caplog.text


def test_numbered_directories_match_classes_without_numbers(tmp_path, recognizer):
    names = [toy.get_name(species) for species in toy.SEEN[:8]]
    directory_names = list(map(format_directory_name, toy.SEEN[:8]))
    data_directory, table = write_training_data(tmp_path, names, directory_names)
    assert read_custom_dataset(data_directory, table, {}).seen.names == sorted(names)
    samples = read_labeled_images(data_directory / "images", names)
    assert [directory_names[sample.label] for sample in samples] == [
        sample.path.parent.name for sample in samples
    ]

    (data_directory / "images").rename(data_directory / "test")
    table.write_text(f"name,traits\n{directory_names[0]},{RED[0]}\n")
    dataset = read_test_dataset(data_directory, table, recognizer.manifest)
    assert (len(dataset.seen.test), dataset.unseen.names) == (16, [])
