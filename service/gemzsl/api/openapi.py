"""Adds the security scheme, error responses and examples to FastAPI's OpenAPI document.

`openapi_examples.json` holds responses recorded from a server with the `birds` model:

- `calls`: each operation's example values, and its `errors` as error codes or group names.
- `groups`: the error codes of each group.
- `errors`: the status and an example `detail` of each error code.
"""

import json
from collections import defaultdict
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import Any

from fastapi import FastAPI

from gemzsl.api.exception_handlers import ErrorBody
from gemzsl.api.middleware.auth import MONITORING_PATHS, PROBE_PATHS

type JsonObject = dict[str, Any]

_EXAMPLES_PATH = Path(__file__).with_name("openapi_examples.json")
_RETRY_HEADER = {"Retry-After": {"description": "Seconds to wait.", "schema": {"type": "integer"}}}


def customize_openapi(app: FastAPI, *, requires_api_key: bool) -> None:
    """Replace `app.openapi` with a function that builds the extended document on first use."""
    build_default_document = app.openapi

    @cache
    def build_document() -> JsonObject:
        document, examples = build_default_document(), json.loads(_EXAMPLES_PATH.read_bytes())
        components = document["components"]
        components["schemas"]["ErrorBody"] = ErrorBody.model_json_schema()
        del components["schemas"]["HTTPValidationError"], components["schemas"]["ValidationError"]
        if requires_api_key:  # Enables the Authorize button in `/docs`.
            components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for path, operations in document["paths"].items():
            for method, operation in operations.items():
                example = examples["calls"].get(f"{method.upper()} {path}", {})
                groups = ["any", *example.get("errors", ())]
                if path not in MONITORING_PATHS:
                    groups.append("limits")
                if "about" not in operation["tags"]:
                    groups.append("invalid_option")
                if not requires_api_key:
                    groups.append("no_api_key")
                elif path not in PROBE_PATHS:
                    groups.append("unauthorized")
                    operation["security"] = [{"key": []}]
                codes = [code for name in groups for code in examples["groups"].get(name, [name])]
                _add_form_options(operation)
                _add_example(operation, example)
                _add_error_responses(operation, {code: examples["errors"][code] for code in codes})
        return document

    app.openapi = build_document  # type: ignore[method-assign]


def _add_form_options(operation: JsonObject) -> None:
    """List the operation's query parameters as fields of its form, if it accepts one."""
    form = operation.get("requestBody", {}).get("content", {}).get("multipart/form-data")
    if form is None:
        return
    fields = dict(form["schema"]["properties"])
    for parameter in operation.get("parameters", ()):
        if parameter["in"] == "query":
            schema = {key: value for key, value in parameter["schema"].items() if key != "default"}
            # Swagger UI prefills each field with its example, and an empty field counts as absent.
            example: object = [] if schema.get("type") == "array" else ""
            fields[parameter["name"]] = schema | {"examples": [example]}
    form["schema"] = form["schema"] | {"properties": fields, "additionalProperties": False}


def _add_example(operation: JsonObject, example: JsonObject) -> None:
    for parameter in operation.get("parameters", ()):
        if parameter["name"] in example.get("parameters", ()):
            parameter["example"] = example["parameters"][parameter["name"]]
    for media_type, body in example.get("bodies", {}).items():
        operation["requestBody"]["content"][media_type]["example"] = body
    for response in operation["responses"].values():
        for media_type in response.get("content", {}).keys() & example.get("responses", {}).keys():
            response["content"][media_type]["example"] = example["responses"][media_type]


def _add_error_responses(operation: JsonObject, errors: JsonObject) -> None:
    by_status: dict[int, JsonObject] = defaultdict(dict)
    for code, error in errors.items():
        by_status[error["status"]][code] = {"value": {"code": code, "detail": error["detail"]}}
    operation["responses"].pop("422", None)  # FastAPI's default error format is never sent.
    for status, examples in sorted(by_status.items()):
        content = {"schema": {"$ref": "#/components/schemas/ErrorBody"}, "examples": examples}
        operation["responses"][str(status)] = {
            "description": ", ".join(f"`{code}`" for code in examples),
            "content": {"application/json": content},
            **({"headers": _RETRY_HEADER} if status == HTTPStatus.SERVICE_UNAVAILABLE else {}),
        }
