"""Routes for `/lists`: named sets of classes that restrict classification."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field, ValidationError

from gemzsl.api.dependencies import AppStateDep
from gemzsl.api.json_stream import parse_json
from gemzsl.api.request_body import build_openapi_body, read_file
from gemzsl.errors import ErrorCode, InvalidInputError
from gemzsl.schemas import ClassList

router = APIRouter(prefix="/lists", tags=["lists"])


class ClassListRequest(BaseModel):
    """The names of the seen and registered classes in a list."""

    classes: list[str] = Field(min_length=1, fail_fast=True)


class ListsResponse(BaseModel):
    """The names of all class lists."""

    lists: list[str]


_PUT_BODY = build_openapi_body({"application/json": ClassListRequest.model_json_schema()})


@router.get("")
def get_list_names(app_state: AppStateDep) -> ListsResponse:
    """Return the names of all class lists."""
    return ListsResponse(lists=app_state.recognizer.lists.names())


@router.get("/{name:path}")
def get_list(app_state: AppStateDep, name: str) -> ClassList:
    """Return a class list."""
    return app_state.recognizer.lists.get(name)


@router.put("/{name:path}", responses={201: {"model": ClassList}}, openapi_extra=_PUT_BODY)
async def put_list(
    request: Request, response: Response, app_state: AppStateDep, name: str
) -> ClassList:
    """Create or replace a class list. `/classify?list=NAME` ranks only its classes."""
    body = await read_file(request, "file")
    class_list, was_created = await app_state.run_write(
        body, lambda: app_state.recognizer.lists.put(name, _parse_class_names(body))
    )
    response.status_code = 201 if was_created else 200
    return class_list


@router.delete("/{name:path}", status_code=204, response_class=Response)
def delete_list(app_state: AppStateDep, name: str) -> None:
    """Delete a class list. Its classes are not deleted."""
    app_state.recognizer.lists.remove(name)


def _parse_class_names(body: bytes) -> list[str]:
    try:
        return ClassListRequest.model_validate(parse_json(body)).classes
    except ValidationError as error:
        detail = 'Invalid class list: expected {"classes": ["NAME", ...]} with at least one name.'
        raise InvalidInputError(ErrorCode.INVALID_LIST, detail) from error
