"""Routes for `/classes`: register, list, read, replace and delete classes."""

from functools import partial
from itertools import batched
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from gemzsl.api.dependencies import AppStateDep
from gemzsl.api.json_stream import LazyJsonArray, is_json, is_json_array, parse_json
from gemzsl.api.query_params import RequestOptions
from gemzsl.api.request_body import FILE_FORM_SCHEMA, build_openapi_body, read_file
from gemzsl.config import MAX_NAME_LENGTH, MAX_TEXT_LENGTH
from gemzsl.descriptions.class_table import iter_table, write_table
from gemzsl.descriptions.description import Description
from gemzsl.descriptions.normalization import normalize_class_name
from gemzsl.errors import ErrorCode, InvalidInputError, truncate_repr
from gemzsl.recognizer import Recognizer
from gemzsl.schemas import ClassDetail, ClassSummary, Registration

router = APIRouter(prefix="/classes", tags=["classes"])

_LINES_PER_CHUNK = 200


# Used only for the OpenAPI schema. `Description.parse` validates, as it does for Python callers.
class ClassDescriptionRequest(BaseModel):
    """A class, described by any of `attributes`, `traits` and `text`."""

    name: str = Field(default_factory=str, max_length=MAX_NAME_LENGTH)
    attributes: list[float] | dict[str, float | bool | str | list[str] | None] = Field(
        default_factory=list,
        description="One number per entry of `/attributes`, or values by attribute or group name.",
    )
    traits: list[str] = Field(default_factory=list)
    text: str = Field(
        default_factory=str,
        max_length=MAX_TEXT_LENGTH,
        description="An English description. `attributes` and `traits` overrule it, per group.",
    )


_CLASS_SCHEMA = ClassDescriptionRequest.model_json_schema()
_NAMED_SCHEMA = _CLASS_SCHEMA | {"required": ["name"]}
_PUT_BODY = build_openapi_body({"application/json": _CLASS_SCHEMA})
_POST_BODY = build_openapi_body(
    {
        "application/json": {"anyOf": [_NAMED_SCHEMA, {"type": "array", "items": _NAMED_SCHEMA}]},
        "text/csv": {"type": "string"},
        "multipart/form-data": FILE_FORM_SCHEMA,
    }
)


class RegisterQuery(RequestOptions):
    """Options of `POST /classes`."""

    replace: bool = Field(default=False, description="Replace existing classes of the same name.")


class ListClassesQuery(RequestOptions):
    """Options of `GET /classes`."""

    format: Literal["json", "csv"] = Field(
        "json", description="`csv` exports the registered classes as a table for `POST /classes`."
    )
    skip_inactive: bool = Field(
        default=False,
        description="With `csv`: omit classes that do not match the model's attributes, "
        "which otherwise cause a 409.",
    )


class RegistrationsResponse(BaseModel):
    """The registration result of each class in an array or table."""

    classes: list[Registration]


class ClassesResponse(BaseModel):
    """The seen classes, followed by the registered classes in name order."""

    classes: list[ClassSummary]


@router.post("", status_code=201, openapi_extra=_POST_BODY)
async def register_classes(
    request: Request, app_state: AppStateDep, query: Annotated[RegisterQuery, Query()]
) -> Registration | RegistrationsResponse:
    """Register one class (a JSON object) or several (an array or a class table), atomically."""
    body = await read_file(request, "file")
    task = partial(_register_from_body, app_state.recognizer, body, replace=query.replace)
    return await app_state.run_write(body, task)


@router.get("", responses={200: {"model": ClassesResponse, "content": {"text/csv": {}}}})
def list_classes(app_state: AppStateDep, query: Annotated[ListClassesQuery, Query()]) -> Response:
    """List all classes, or export the registered classes as CSV."""
    registry = app_state.recognizer.classes
    if query.format == "csv":
        if not query.skip_inactive:
            registry.validate_complete_export("skip_inactive=true")
        lines = write_table(registry.iter_descriptions(), registry.vocabulary)
        chunks = map("".join, batched(lines, _LINES_PER_CHUNK, strict=False))
        headers = {"Content-Disposition": 'attachment; filename="classes.csv"'}
        return StreamingResponse(chunks, headers=headers, media_type="text/csv")
    result = ClassesResponse(classes=registry.summaries())
    return Response(result.model_dump_json(), media_type="application/json")


@router.get("/{name:path}")
def get_class(app_state: AppStateDep, name: str) -> ClassDetail:
    """Return a class and its description."""
    return app_state.recognizer.classes.get(name)


@router.put("/{name:path}", responses={201: {"model": Registration}}, openapi_extra=_PUT_BODY)
async def put_class(
    request: Request, response: Response, app_state: AppStateDep, name: str
) -> Registration:
    """Create or replace a registered class. Its example images are preserved."""
    body = await read_file(request, "file")
    task = partial(_upsert_from_body, app_state.recognizer, name, body)
    registration = await app_state.run_write(body, task)
    response.status_code = 201 if registration.status == "created" else 200
    return registration


@router.delete("/{name:path}", status_code=204, response_class=Response)
def delete_class(app_state: AppStateDep, name: str) -> None:
    """Delete a registered class and its example images."""
    app_state.recognizer.classes.remove(name)


def _register_from_body(
    recognizer: Recognizer, body: bytes, *, replace: bool
) -> Registration | RegistrationsResponse:
    if not is_json(body):
        descriptions = iter_table(body, recognizer.classes.vocabulary)
        registrations = recognizer.add_classes(descriptions, replace=replace, skip_seen=True)
        return RegistrationsResponse(classes=registrations)
    if not is_json_array(body):
        return recognizer.add_classes([parse_json(body)], replace=replace)[0]
    items = LazyJsonArray(body)
    if not items and not list(items):  # The length alone omits scalar items.
        detail = "The JSON array is empty: expected at least one class."
        raise InvalidInputError(ErrorCode.INVALID_DESCRIPTION, detail)
    return RegistrationsResponse(classes=recognizer.add_classes(items, replace=replace))


def _upsert_from_body(recognizer: Recognizer, name: str, body: bytes) -> Registration:
    fields = parse_json(body)
    description = Description.parse({"name": name} | fields if isinstance(fields, dict) else fields)
    with recognizer.classes.store.begin_read() as transaction:
        body_key = transaction.resolve_cub_key(normalize_class_name(description.name))
        url_key = transaction.resolve_cub_key(normalize_class_name(name))
    if body_key != url_key:
        cause = f"the URL names a different class, {truncate_repr(name)}. Omit `name` in the body."
        raise description.build_error(cause)
    return recognizer.add_classes([description], replace=True)[0]
