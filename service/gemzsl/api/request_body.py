"""Reads request bodies, and declares them in OpenAPI.

Except for forms, the format is detected from the content, because clients often send a wrong
`Content-Type`. The routes therefore read their bodies themselves, without FastAPI's parsing.
"""

import binascii
import io
import re
from typing import Any

from fastapi import Request

from gemzsl._internal.timing import time_stage
from gemzsl.api.forms import Form, is_form, read_form
from gemzsl.api.json_stream import is_json, parse_json
from gemzsl.errors import ErrorCode, InvalidInputError, truncate_repr

_DATA_URL_PREFIX_PATTERN = re.compile(rb"\s*data:[^,]*,")
_MAX_DATA_URL_PREFIX_BYTES = 1000
_URL_SAFE_TO_STANDARD_BASE64 = bytes.maketrans(b"-_", b"+/")
_BINARY_SCHEMA = {"type": "string", "format": "binary"}


def build_object_schema(field: str, field_schema: dict[str, Any]) -> dict[str, Any]:
    """Return the JSON schema of an object with one required field."""
    return {"type": "object", "properties": {field: field_schema}, "required": [field]}


def build_openapi_body(schemas: dict[str, Any]) -> dict[str, Any]:
    """Return a route's `openapi_extra`, given the JSON schema of each accepted media type."""
    content = {media_type: {"schema": schema} for media_type, schema in schemas.items()}
    return {"requestBody": {"required": True, "content": content}}


FILE_FORM_SCHEMA = build_object_schema("file", _BINARY_SCHEMA)
IMAGE_BODY = build_openapi_body(
    {
        "multipart/form-data": build_object_schema("image", _BINARY_SCHEMA),
        "application/octet-stream": _BINARY_SCHEMA,
        "application/json": build_object_schema("image", {"type": "string"}),
    }
)
_IMAGES_FORM_SCHEMA = build_object_schema("image", {"type": "array", "items": _BINARY_SCHEMA})
MULTI_IMAGE_BODY = build_openapi_body({"multipart/form-data": _IMAGES_FORM_SCHEMA})


async def read_files(request: Request, field: str) -> list[bytes]:
    """Return the files of the form field `field`, or the body as one file if it is not a form."""
    if is_form(request):
        return _get_form_files(await read_form(request), field)
    with time_stage("read"):
        body = io.BytesIO()  # Joining a list of chunks would double the peak memory.
        async for chunk in request.stream():
            body.write(chunk)
        return [body.getvalue()]


def _get_form_files(form: Form, field: str) -> list[bytes]:
    """Return the files of `field`, the only field left after `merge_request_options`."""
    files = [value for value in form.get(field, ()) if isinstance(value, bytes)]
    if not files or len(files) < len(form[field]):
        detail = f"The form field `{field}` must be a file, as in curl -F {field}=@FILE."
        raise InvalidInputError(ErrorCode.MISSING_FILE, detail)
    if unknown_names := form.keys() - {field}:
        name = truncate_repr(min(unknown_names))
        detail = f"Unknown form field {name}: expected `{field}` or an option listed in /docs."
        raise InvalidInputError(ErrorCode.INVALID_OPTION, detail)
    return files


async def read_file(request: Request, field: str) -> bytes:
    """Return the only file of `read_files`. Raise `InvalidInputError` if there are several."""
    files = await read_files(request, field)
    if len(files) > 1:
        detail = f"Expected one `{field}`, got {len(files)}. POST /classify/batch accepts several."
        raise InvalidInputError(ErrorCode.TOO_MANY_FILES, detail)
    return files[0]


def extract_image_bytes(body: bytes) -> bytes:
    """Decode `{"image": "<base64 or data URL>"}`. Return a body that is not JSON unchanged."""
    if not is_json(body):
        return body
    fields = parse_json(body)
    if not (isinstance(fields, dict) and isinstance(fields.get("image"), str)):
        raise _build_base64_error()
    if unknown_names := fields.keys() - {"image"}:
        name = truncate_repr(min(unknown_names))
        detail = f"Unknown JSON field {name}: expected only `image`. Put options in the query."
        raise InvalidInputError(ErrorCode.INVALID_OPTION, detail)
    # Reusing one variable frees each intermediate copy, which can be 100 MB.
    encoded = fields.pop("image").encode()
    if prefix := _DATA_URL_PREFIX_PATTERN.match(encoded[:_MAX_DATA_URL_PREFIX_BYTES]):
        encoded = encoded[prefix.end() :]
    encoded = encoded.translate(_URL_SAFE_TO_STANDARD_BASE64, delete=b" \t\r\n=")
    encoded += b"=" * (-len(encoded) % 4)
    try:
        return binascii.a2b_base64(encoded, strict_mode=True)
    except binascii.Error as error:
        raise _build_base64_error() from error


def _build_base64_error() -> InvalidInputError:
    detail = "`image` must be base64 or a data URL. Other URLs and file paths are not supported."
    return InvalidInputError(ErrorCode.INVALID_BASE64, detail)
