"""Writes the fixtures of a release with that release's own code. See README.md.

This module and its imports use only documented interfaces, because internal names differ between
releases.
"""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from contextlib import chdir
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.compatibility.interface import collect_interface
from tests.compatibility.scenarios import RESUME_ARGUMENTS, read_state, run_command
from tests.fixtures import toy
from tests.fixtures.postgres import find_postgres_directory, run_postgres
from tests.fixtures.support import run_server

RECIPE = """
[backbone]
repo = ""
input_side = 64
sample_photos = 32
options = { embed_dim = 16, depth = 2, num_heads = 2, mlp_ratio = 1, img_size = 56, init_values = 1 }
[glance]
side = 42
blocks = 1
width = 8
epochs = 3
least_steps = 0
[look]
side = 56
reach = 4
prune_after = [1]
keep = [12]
[attention]
least_steps = 0
text_encoder = ""
epochs = 10
batch = 32
learning_rate = 0.02
hidden = 0
part_weight = 3
dropout = 0
[transition]
width = 4
[whole]
size = 8
[validation]
folds = 2
steps = 60
"""  # noqa: E501
CLASSES = {
    "By Vector": {"attributes": toy.get_vector(toy.UNSEEN[0])},
    "By Map": {"attributes": {"has_crown_color::red": 88, "has_tail_color::blue": 40}},
    "Mésange à tête noire": {"traits": toy.get_traits(toy.UNSEEN[1])},
    "シジュウカラ": {"traits": ["tail color: green"], "attributes": {"crown color": "yellow"}},
    "100.Bolt": {"traits": toy.get_traits(toy.UNSEEN[2])},
}
EXAMPLES = {"100.Bolt": ["2.png", "3.png"], "Mésange à tête noire": ["1.png"]}
LISTS = {
    "Jardin d'été": ["Mésange à tête noire", "シジュウカラ", toy.get_name(toy.SEEN[0])],
    "200.Hardware": ["100.Bolt", "By Vector"],
}


def write_json(path, value):
    Path(path).write_text(json.dumps(value, ensure_ascii=False, indent=1) + "\n", encoding="utf-8")


def record_model(temporary_directory):
    from gemzsl import Recognizer

    data = temporary_directory / "data"
    toy.write_dataset(data)
    (data / "recipe.toml").write_text(RECIPE)
    options = "--recipe", data / "recipe.toml", "--cache", temporary_directory / "cache"
    run_command("train", data, "--output", "model", "--device", "cpu", *options)
    Path("photos").mkdir()
    for index, species in enumerate([*toy.UNSEEN[:3], toy.UNSEEN[2], toy.SEEN[0]]):
        toy.draw_bird(species, 100 + index)[0].save(f"photos/{index}.png")
    results = {}
    with Recognizer.load("model", device="cpu", precision="fp32") as recognizer:
        for path in sorted(Path("photos").iterdir()):
            result = recognizer.classify(path, top_k=100, embedding=True)
            results[path.name] = {
                "model_version": result.model_version,
                "unknown": result.unknown,
                "embedding": result.embedding,
                "scores": {item.name: item.score for item in result.predictions},
                "probabilities": {item.name: item.probability for item in result.predictions},
            }
    write_json("answers.json", results)


def record_state(location, output_path):
    options = "--precision", "fp32", "--keep-seconds", 100 * 365 * 86_400
    with run_server("--model", "model", "--state", location, *options) as client:
        for name, description in CLASSES.items():
            client.put(f"/classes/{name}", json=description).raise_for_status()
        for name, file_names in EXAMPLES.items():
            uploads = [("image", Path("photos", file).read_bytes()) for file in file_names]
            client.post(f"/classes/{name}/examples", files=uploads).raise_for_status()
        for name, members in LISTS.items():
            client.put(f"/lists/{name}", json={"classes": members}).raise_for_status()
        image = Path("photos/2.png").read_bytes()
        image_id = client.post("/classify", content=image).json()["image_id"]
        contents = read_state(client, image, image_id, CLASSES, LISTS)
        client.process.terminate()
        client.process.wait()
    api_key = run_command("key", "--state", location).strip()
    write_json(output_path, {"api_key": api_key, "image_id": image_id, **contents})


def record_postgres_state():
    with run_postgres(find_postgres_directory()) as cluster:
        url = cluster.create_database()
        record_state(url, "postgresql.json")
        options = "--no-owner", "--no-privileges", "--inserts"
        dump = subprocess.check_output([cluster.bin_directory / "pg_dump", *options, url])
    Path("postgresql.sql").write_bytes(re.sub(rb"(?m)^\\(un)?restrict .*\n", b"", dump))


def record_interrupted_runs():
    rows = (
        f"photos/{index}.png,{box}\n"
        for index in range(4)
        for box in ("8,8,90,70", "0.25,0,1,0.75")
    )
    Path("boxes.csv").write_text("path,x0,y0,x1,y1\n" + "".join(rows))
    Path("complete").mkdir()
    for name, arguments in RESUME_ARGUMENTS.items():
        run_command("classify", "photos", "--output", name, *arguments)
        shutil.copy(name, "complete")
        lines = Path(name).read_bytes().splitlines(keepends=True)
        # In CSV this is the second row of a result, so its first row must be dropped too.
        line_index = 2 if name.endswith(".jsonl") else 8
        Path(name).write_bytes(b"".join(lines[:line_index]) + lines[line_index][:20])


def flatten_recipe(fields, prefix=""):
    for key, value in fields.items():
        if isinstance(value, dict) and value:
            yield from flatten_recipe(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def read_recipe_settings(path):
    """Return a recipe file's values by dotted key, merged over those of its `base` recipes."""
    fields = tomllib.loads(path.read_text(encoding="utf-8"))
    base_name = fields.pop("base", None if "method" in fields else "gem")
    inherited = read_recipe_settings(path.with_stem(base_name)) if base_name else {}
    return inherited | dict(flatten_recipe(fields))


def record_recipes():
    """Record the keys that the shipped recipe files set. A key that none sets is not listed."""
    recipes = {}
    for path in sorted(Path(files("gemzsl_training"), "recipes").glob("[!_]*.toml")):
        settings = {"seed": 0, "columns": {}} | read_recipe_settings(path)
        recipes[path.stem] = [f"{key}={json.dumps(value)}" for key, value in settings.items()]
    write_json("recipes.json", recipes)


def record_release(output_directory):
    output_directory.mkdir()
    with chdir(output_directory), TemporaryDirectory() as temporary_directory:
        record_model(Path(temporary_directory))
        record_state("sqlite", "sqlite.json")
        record_postgres_state()
        record_interrupted_runs()
        record_recipes()
        with chdir(shutil.copytree(".", Path(temporary_directory, "copy"))):
            interface = collect_interface()
        write_json("interface.json", {key: sorted(names) for key, names in interface.items()})


if __name__ == "__main__":
    record_release(Path(sys.argv[1]))
