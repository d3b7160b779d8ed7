"""Collects the public interface's names by running gemzsl in a copy of a release's fixtures."""

import json
import re
import shutil
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.compatibility.scenarios import MODEL_ARGUMENTS, run_command
from tests.fixtures.support import run_server, wait_until

# Objects whose keys are data, such as class names, and not field names.
_DATA_KEYED_FIELDS = {"taken_for", "traits"}


def collect_interface():
    """Return a set of names for each part of the interface."""
    with run_server(*MODEL_ARGUMENTS) as client:
        openapi = client.get("/openapi.json").json()
        observability = collect_observability(client)
    with run_server(*MODEL_ARGUMENTS, GEMZSL_API_KEY="key") as client:
        authenticated_openapi = client.get(
            "/openapi.json", headers={"Authorization": "Bearer key"}
        ).json()
    return {
        "rest": set(list_rest_names(openapi)),
        "error_codes": {*list_error_codes(openapi), *list_error_codes(authenticated_openapi)},
        "commands": set(list_command_names()),
        "classify_output": set(list_classify_fields()),
        "evaluate_output": set(list_evaluate_fields()),
        **observability,
    }


def list_json_fields(value, prefix=""):
    """Yield the path of every field in a JSON value, with `*` for a key that is data."""
    if isinstance(value, list):
        for item in value:
            yield from list_json_fields(item, f"{prefix}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            name = "*" if prefix.rpartition(".")[2] in _DATA_KEYED_FIELDS else key
            yield f"{prefix}.{name}"
            yield from list_json_fields(item, f"{prefix}.{name}")


def list_schema_fields(schema, openapi, prefix):
    """Yield a schema's field paths and enum values. Component names are not part of them."""
    if reference := schema.get("$ref"):
        schema = openapi["components"]["schemas"][reference.rpartition("/")[2]]
    for value in schema.get("enum", ()):
        yield f"{prefix}={value}"
    for keyword in ("anyOf", "oneOf", "allOf"):
        for variant in schema.get(keyword, ()):
            yield from list_schema_fields(variant, openapi, prefix)
    if "items" in schema:
        yield from list_schema_fields(schema["items"], openapi, f"{prefix}[]")
    for name, field in schema.get("properties", {}).items():
        yield f"{prefix}.{name}"
        yield from list_schema_fields(field, openapi, f"{prefix}.{name}")


def list_operations(openapi):
    for path, operations in openapi["paths"].items():
        for method, operation in operations.items():
            yield f"{method.upper()} {re.sub(r'{.*?}', '{}', path)}", operation


def list_rest_names(openapi):
    for route, operation in list_operations(openapi):
        yield route
        for parameter in operation.get("parameters", ()):
            if parameter["in"] != "path":
                yield (name := f"{route} {parameter['in']} {parameter['name']}")
                yield from list_schema_fields(parameter["schema"], openapi, name)
        bodies = {"request": operation.get("requestBody", {})}
        bodies |= {
            status: body for status, body in operation["responses"].items() if status < "300"
        }
        for label, body in bodies.items():
            for media_type, content in body.get("content", {}).items():
                yield (name := f"{route} {label} {media_type}")
                yield from list_schema_fields(content.get("schema", {}), openapi, f"{name} ")


def list_error_codes(openapi):
    for _, operation in list_operations(openapi):
        for status, response in operation["responses"].items():
            if status >= "400":
                for example in response["content"]["application/json"]["examples"].values():
                    yield f"{status} {example['value']['code']}"


def collect_observability(client):
    """Return the names of metrics, log fields, response headers and error fields."""
    response = client.post("/classify", content=Path("photos/0.png").read_bytes())
    error = client.get("/classes/missing")
    wait_until(lambda: "class_not_found" in client.read_log())
    records = [json.loads(line) for line in client.read_log().splitlines()]
    metrics = set()
    for family in text_string_to_metric_families(client.get("/metrics").text):
        for name, labels, *_ in family.samples:
            if name.startswith("gemzsl_") and not name.endswith("_created"):
                metrics |= {f"{family.type} {name}", *(f"{name} {label}" for label in labels)}
                metrics |= {
                    f"{name} {key}={labels[key]}" for key in labels.keys() & {"stage", "kind"}
                }
    stages = re.findall(r"(\w+);dur=", response.headers["Server-Timing"])
    return {
        "metrics": metrics,
        "log": set(list_json_fields(records)),
        "responses": {
            *(f"Server-Timing {stage}" for stage in stages),
            *(f"header {name}" for name in error.headers if name == "x-request-id"),
            *list_json_fields(error.json(), "error "),
        },
    }


def list_command_names(*command):
    """Yield each subcommand, option, choice and environment variable that `--help` shows."""
    help_text, prefix = run_command(*command, "--help"), " ".join(("gemzsl", *command))
    yield prefix
    options, _, subcommands = help_text.partition("\nOptions:\n")[2].partition("\nCommands:\n")
    for entry in re.split(r"(?m)^  (?=-)", options)[1:]:
        signature, text = re.split(r"  |\n", entry)[0], "".join(entry.split())
        flags = re.findall(r"(?<![\w-])--?[a-z][a-z-]*", signature)
        yield from (f"{prefix} {flag}" for flag in flags)
        for choices in re.findall(r"[\[<](\w+(?:\|\w+)+)[\]>]", signature):
            yield from (f"{prefix} {flags[0]}={choice}" for choice in choices.split("|"))
        for variable in re.findall(r"envvar:(\w+)", text):
            yield f"{prefix} {flags[0]} ${variable}"
    for name in re.findall(r"(?m)^  ([a-z][\w-]*)", subcommands):
        yield from list_command_names(*command, name)


def list_classify_fields():
    Path("broken.png").write_bytes(b"not an image")
    arguments = "classify", "photos", "broken.png", *MODEL_ARGUMENTS
    for label, options in {"plain": (), "boxes": ("--boxes", "boxes.csv")}.items():
        header = run_command(*arguments, *options, "--format", "csv").splitlines()[0]
        for index, column in enumerate(header.removeprefix("\ufeff").split(",")):
            yield f"{label} csv column {index} {column}"
        lines = run_command(*arguments, *options, "--format", "jsonl", "--explain").splitlines()
        yield from list_json_fields(list(map(json.loads, lines)), f"{label} jsonl ")


def list_evaluate_fields():
    seen_name = json.loads(Path("answers.json").read_bytes())["0.png"]["scores"].popitem()[0]
    for class_name, file_name in ((seen_name, "4.png"), ("By Vector", "0.png")):
        Path("data/test", class_name).mkdir(parents=True)
        for index in range(7):
            shutil.copy(f"photos/{file_name}", Path("data/test", class_name, f"{index}.png"))
    table = f"name,traits\n{seen_name},crown color: red\nBy Vector,crown color: blue\n"
    Path("data/classes.csv").write_text(table)
    for label, directory in {"table": "data", "plain": "data/test"}.items():
        result = json.loads(run_command("evaluate", directory, "--json", *MODEL_ARGUMENTS))
        yield from list_json_fields(result, f"{label} ")
