"""Routes for `/classify` and `/classify/batch`."""

import asyncio
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from gemzsl.api.dependencies import AppState, AppStateDep
from gemzsl.api.exception_handlers import ErrorBody
from gemzsl.api.query_params import BoxParameter, RequestOptions
from gemzsl.api.request_body import (
    IMAGE_BODY,
    MULTI_IMAGE_BODY,
    extract_image_bytes,
    read_file,
    read_files,
)
from gemzsl.config import MAX_BATCH_PREDICTIONS, Mode
from gemzsl.errors import ErrorCode, GemzslError, TooLargeError
from gemzsl.images.errors import capture_image_error
from gemzsl.options import ClassifyOptions, parse_box
from gemzsl.schemas import Classification

router = APIRouter(tags=["classify"])


class ClassifyQuery(RequestOptions):
    """Options of `POST /classify` and `POST /classify/batch`."""

    mode: Mode = Field("gzsl", description="`gzsl` ranks all classes, `zsl` only registered ones.")
    top_k: int = Field(5, ge=1, description="The maximum number of predictions per image.")
    classes: list[str] = Field([], description="Rank only these classes.")
    class_list: str | None = Field(None, alias="list", description="Rank only this list's classes.")
    box: BoxParameter = None
    explain: bool = Field(default=False, description="Include the evidence for each prediction.")
    embedding: bool = Field(default=False, description="Include the image embedding.")
    keep: bool | None = Field(
        None, description="Cache the image for `GET /gaze`. Default: true, but false in a batch."
    )

    def to_options(self, *, keep_by_default: bool) -> ClassifyOptions:
        """Convert the query to the recognizer's options."""
        converted: dict[str, Any] = {
            "classes": self.classes or None,
            "box": parse_box(self.box),
            "keep": keep_by_default if self.keep is None else self.keep,
        }
        return ClassifyOptions(**dict(self) | converted)


class ImageFailure(BaseModel):
    """The result for an image that could not be classified."""

    error: ErrorBody


class BatchResponse(BaseModel):
    """One result per image, in request order."""

    results: list[Classification | ImageFailure]


@router.post("/classify", openapi_extra=IMAGE_BODY)
async def classify_image(
    request: Request, app_state: AppStateDep, query: Annotated[ClassifyQuery, Query()]
) -> Classification:
    """Classify one image, sent as the form field `image`, the raw body, or base64 in JSON."""
    options = query.to_options(keep_by_default=True)
    body = await read_file(request, "image")
    return await app_state.run_inference(request, partial(_classify_body, app_state, body, options))


@router.post("/classify/batch", openapi_extra=MULTI_IMAGE_BODY)
async def classify_batch(
    request: Request, app_state: AppStateDep, query: Annotated[ClassifyQuery, Query()]
) -> BatchResponse:
    """Classify several images. An invalid image has an `error` as its result; the others succeed.

    A model or storage failure fails the entire request.
    """
    options = query.to_options(keep_by_default=False)
    bodies = await read_files(request, "image")
    resolve_candidates = partial(app_state.recognizer.resolve_candidates, options)
    _, candidate_indices = await app_state.run_inference(request, resolve_candidates)
    prediction_count = len(bodies) * min(query.top_k, len(candidate_indices))
    if prediction_count > MAX_BATCH_PREDICTIONS:
        detail = (
            f"The batch would return {prediction_count:,} predictions; the limit is "
            f"{MAX_BATCH_PREDICTIONS:,}. Reduce top_k or send fewer images."
        )
        raise TooLargeError(ErrorCode.TOO_MANY_PREDICTIONS, detail)
    # Queue at most one image per thread, so that a batch cannot starve other clients.
    semaphore = asyncio.Semaphore(app_state.thread_count)
    results: dict[int, Classification | ImageFailure] = {}
    fatal_errors: list[Exception] = []

    async def classify_item(index: int, body: bytes) -> None:
        task = partial(capture_image_error, partial(_classify_body, app_state, body, options))
        async with semaphore:
            if fatal_errors:
                return
            try:
                result = await app_state.run_inference(request, task, was_queued=True)
            except Exception as error:  # Raised below, when the images in progress have finished.
                fatal_errors.append(error)
                return
        if isinstance(result, GemzslError):
            results[index] = ImageFailure(error=ErrorBody(code=result.code, detail=result.detail))
        else:
            results[index] = result

    await asyncio.gather(*(classify_item(index, body) for index, body in enumerate(bodies)))
    if fatal_errors:
        raise fatal_errors[0]
    return BatchResponse(results=[results[index] for index in range(len(bodies))])


def _classify_body(app_state: AppState, body: bytes, options: ClassifyOptions) -> Classification:
    result = app_state.recognizer.classify_with_options(extract_image_bytes(body), options)
    app_state.metrics.record_prediction(result)
    return result
