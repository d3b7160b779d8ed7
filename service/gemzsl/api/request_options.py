"""Validates option names, and gives options in form fields the effect of query parameters."""

from collections.abc import Sequence
from typing import get_origin

from fastapi import Request
from fastapi.routing import APIRoute
from pydantic.fields import FieldInfo
from starlette.datastructures import QueryParams

from gemzsl.api.forms import is_form, read_form
from gemzsl.api.query_params import RequestOptions
from gemzsl.errors import ErrorCode, InvalidInputError, truncate_repr


async def merge_request_options(request: Request) -> None:
    """Move the route's options from the form to the query, which FastAPI validates afterwards.

    Raise `InvalidInputError` for an unknown query parameter or an option with conflicting values.
    Other fields stay in the form, where `read_files` rejects the unknown ones.
    """
    fields = _get_declared_options(request.scope["route"])
    options: dict[str, list[str]] = {}
    for name, value in request.query_params.multi_items():
        if name not in fields:
            expected = f"expected one of {', '.join(fields)}" if fields else "expected none"
            detail = f"Unknown query parameter {truncate_repr(name)}: {expected}."
            raise InvalidInputError(ErrorCode.INVALID_OPTION, detail)
        options.setdefault(name, []).append(value)
    if request.method in ("POST", "PUT") and is_form(request):
        form = await read_form(request)
        for name in fields:
            if values := _get_text_values(name, form.pop(name, [])):
                query_values = options.setdefault(name, values)
                if differences := set(query_values) ^ set(values):
                    detail = (
                        f"The form field `{name}` conflicts with the query parameter: only one "
                        f"of them has the value {truncate_repr(min(differences))}. Send it once."
                    )
                    raise InvalidInputError(ErrorCode.INVALID_OPTION, detail)
        # Starlette caches the parsed query in this attribute, and has no setter for it.
        request._query_params = QueryParams(
            [(name, value) for name, values in options.items() for value in values]
        )
    for name, values in options.items():
        if get_origin(fields[name].annotation) is not list and len(set(values)) > 1:
            first, second, *_ = map(truncate_repr, dict.fromkeys(values))
            detail = f"The option `{name}` takes one value, got {first} and {second}."
            raise InvalidInputError(ErrorCode.INVALID_OPTION, detail)


def _get_declared_options(route: APIRoute) -> dict[str, FieldInfo]:
    """Map the name of each query parameter of `route` to its pydantic field."""
    fields: dict[str, FieldInfo] = {}
    for parameter in route.dependant.query_params:
        annotation = parameter.field_info.annotation
        if isinstance(annotation, type) and issubclass(annotation, RequestOptions):
            fields |= annotation.model_fields
        else:
            fields[parameter.name] = parameter.field_info
    return {field.alias or name: field for name, field in fields.items()}


def _get_text_values(name: str, values: Sequence[bytes | str]) -> list[str]:
    """Return a field's non-empty values. An HTML form sends an unfilled input as empty text."""
    texts = [value for value in values if isinstance(value, str)]
    if len(texts) < len(values):
        detail = f"The form field `{name}` is a file; expected text, as in curl -F {name}=VALUE."
        raise InvalidInputError(ErrorCode.INVALID_OPTION, detail)
    return [text for text in texts if text]
