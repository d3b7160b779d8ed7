"""Checks the OpenAPI document against a real server with the `birds` model."""

import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from tests.api.error_cases import ERROR_CASES, JPEG_BYTES, SETUP_REQUESTS
from tests.fixtures.support import assert_error, run_server

SCHEMATHESIS_CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance"
)


@pytest.fixture(scope="module")
def birds_client(tmp_path_factory):
    with run_server("--state", tmp_path_factory.mktemp("state")) as client:
        client.schema = client.get("/openapi.json").json()
        yield client


def send_setup_requests(client):
    for method, path, body in SETUP_REQUESTS:
        client.request(method, path, json=body).raise_for_status()


def list_operations(schema):
    return [
        (method.upper(), path, operation)
        for path, methods in schema["paths"].items()
        for method, operation in methods.items()
    ]


def get_error_statuses(operation):
    """Map each documented error code to its status."""
    return {
        code: int(status)
        for status, response in operation["responses"].items()
        for code in response.get("content", {}).get("application/json", {}).get("examples", ())
    }


def test_examples_match_their_schemas(birds_client):
    def validate_examples(media, endpoint):
        examples = [example["value"] for example in media.get("examples", {}).values()]
        for example in examples or [media["example"]]:
            schema = {**media.get("schema", {}), "components": birds_client.schema["components"]}
            assert not list(jsonschema.Draft202012Validator(schema).iter_errors(example)), endpoint

    for method, path, operation in list_operations(birds_client.schema):
        for parameter in operation.get("parameters", ()):
            if parameter["required"] or "example" in parameter:
                validate_examples(parameter, (method, path))
        assert len(get_error_statuses(operation)) > 3
        for message in [operation.get("requestBody", {}), *operation["responses"].values()]:
            for media_type, media in message.get("content", {}).items():
                if media_type.startswith(("application/json", "text/")):
                    validate_examples(media, (method, path))


def test_example_requests_get_documented_responses(birds_client):
    def get_structure(value):
        if isinstance(value, list):
            return [get_structure(item) for item in value[:1]]
        return set(value) if isinstance(value, dict) else None

    for method, path, operation in list_operations(birds_client.schema):
        send_setup_requests(birds_client)
        birds_client.put("/lists/Garden", json={"classes": ["Blue Jay"]}).raise_for_status()
        arguments = {
            parameter["name"]: parameter["example"]
            for parameter in operation.get("parameters", ())
            if "example" in parameter
        }
        if "image_id" in arguments:
            arguments["image_id"] = birds_client.post("/classify", content=JPEG_BYTES).json()[
                "image_id"
            ]
        if "/examples" in path:
            added = birds_client.post(
                f"/classes/{arguments['name']}/examples", content=JPEG_BYTES
            ).json()
            arguments |= {"example_id": added["examples"][0]} if "example_id" in arguments else {}
        bodies = operation.get("requestBody", {}).get("content", {})
        if "application/json" in bodies:
            request = {"json": bodies["application/json"]["example"]}
        else:
            request = {"files": {"image": JPEG_BYTES}} if bodies else {}
        if (method, path) == ("POST", "/classes"):
            birds_client.delete(f"/classes/{request['json']['name']}")
        query = {name: value for name, value in arguments.items() if f"{{{name}}}" not in path}
        response = birds_client.request(method, path.format(**arguments), params=query, **request)
        assert response.is_success, (method, path, response.text)
        documented = operation["responses"][str(response.status_code)].get("content", {})
        if response.headers.get("content-type") == "application/json":
            assert get_structure(response.json()) == get_structure(
                documented["application/json"]["example"]
            ), path


@pytest.mark.parametrize("code", ERROR_CASES)
def test_documented_error_matches_actual_error(birds_client, code):
    send_setup_requests(birds_client)
    method, path, url, request = ERROR_CASES[code]
    operation = birds_client.schema["paths"][path].get(
        method.lower(), birds_client.schema["paths"][path].get("get")
    )
    assert_error(
        birds_client.request(method, url, **request), get_error_statuses(operation)[code], code
    )


def test_manual_and_openapi_list_same_errors(birds_client):
    manual = (Path(__file__).parents[2] / "docs/api.md").read_text()
    rows = re.findall(r"^\| (\d{3})\b.*\| (`.*) \|$", manual, re.MULTILINE)
    manual_statuses = {
        code: int(status) for status, cell in rows for code in re.findall(r"`(\w+)`", cell)
    }
    openapi_statuses = {"unauthorized": 401}
    for _, _, operation in list_operations(birds_client.schema):
        openapi_statuses |= get_error_statuses(operation)
    assert manual_statuses == openapi_statuses


def test_docs_page_loads_no_external_resource(birds_client):
    page = birds_client.get("/docs").text
    links = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(links) == 3
    assert all(link.startswith("/") and birds_client.get(link).is_success for link in links)
    assert "://" not in page
    assert '"validatorUrl": null' in page


def test_schemathesis_finds_no_failure(state_location, tmp_path):
    with run_server("--state", state_location, GEMZSL_API_KEY="sesame") as client:
        argv = [sys.executable, "-m", "schemathesis.cli", "run", f"{client.base_url}/openapi.json"]
        options = (
            f"--checks={SCHEMATHESIS_CHECKS} --phases=examples,coverage,fuzzing "
            "--max-examples=12 --seed=1"
        )
        extra_options = (
            "--generation-database=none",
            "--suppress-health-check=all",
            "--request-timeout=60",
        )
        result = subprocess.run(
            [*argv, *options.split(), *extra_options, "--header=Authorization: Bearer sesame"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        assert (
            'route="/classify",status="200"'
            in client.get("/metrics", headers={"Authorization": "Bearer sesame"}).text
        )
