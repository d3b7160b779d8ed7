"""Multipart forms, parsed in memory once per request."""

from fastapi import Request
from starlette.formparsers import MultiPartException, MultiPartParser

from gemzsl._internal.timing import time_stage
from gemzsl.config import MAX_BATCH_IMAGES, MAX_BODY_BYTES
from gemzsl.errors import ErrorCode, InvalidInputError, TooLargeError

# The values of each field name, in order: `bytes` for a file and `str` for text.
type Form = dict[str, list[bytes | str]]

_FORM_SCOPE_KEY = "gemzsl.form"


class _InMemoryParser(MultiPartParser):
    # Starlette would otherwise write a large upload, including its metadata, to disk.
    spool_max_size = MAX_BODY_BYTES
    # Starlette drops a truncated last part without an error.
    has_closing_boundary = False

    def on_end(self) -> None:
        self.has_closing_boundary = True


def is_form(request: Request) -> bool:
    """Return whether the body is declared as `multipart/form-data`."""
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


async def read_form(request: Request) -> Form:
    """Parse the request's form. Repeated calls return the same, cached dictionary."""
    if _FORM_SCOPE_KEY not in request.scope:
        with time_stage("read"):
            request.scope[_FORM_SCOPE_KEY] = await _parse_form(request)
    form: Form = request.scope[_FORM_SCOPE_KEY]
    return form


async def _parse_form(request: Request) -> Form:
    parser = _InMemoryParser(request.headers, request.stream(), max_files=MAX_BATCH_IMAGES)
    try:
        parts = await parser.parse()
    except MultiPartException as error:
        if error.message.startswith("Too many files"):
            detail = f"The form has more than {MAX_BATCH_IMAGES} files. Use several requests."
            raise TooLargeError(ErrorCode.TOO_MANY_PHOTOS, detail) from error
        detail = f"Invalid multipart body: {error.message}"
        raise InvalidInputError(ErrorCode.INVALID_FORM, detail) from error
    try:
        if not parser.has_closing_boundary:
            detail = "The multipart body is truncated: it has no closing boundary. Send it again."
            raise InvalidInputError(ErrorCode.INVALID_FORM, detail)
        form: Form = {}
        for name, part in parts.multi_items():
            form.setdefault(name, []).append(part if isinstance(part, str) else part.file.read())
        return form
    finally:
        await parts.close()
