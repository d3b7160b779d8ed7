"""Routes that help to write a class description: `/describe`, `/lookalikes` and `/preview`."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from gemzsl.api.dependencies import AppStateDep
from gemzsl.api.json_stream import parse_json
from gemzsl.api.query_params import BoxParameter, RequestOptions
from gemzsl.api.request_body import IMAGE_BODY, build_openapi_body, extract_image_bytes, read_file
from gemzsl.describing import AttributeMap, Describer
from gemzsl.descriptions.description import Description
from gemzsl.images.encode import encode_jpeg
from gemzsl.options import parse_box
from gemzsl.registry.similarity import Lookalikes

router = APIRouter(tags=["describe"])

_MAX_PREVIEW_SIZE = 1600
_PLACEHOLDER_NAME = "(not yet named)"
_DESCRIPTION_BODY = build_openapi_body({"application/json": {"type": "object"}})
_JPEG: dict[int | str, dict[str, Any]] = {200: {"content": {"image/jpeg": {}}}}


class DescribeImageQuery(RequestOptions):
    """Options of `POST /describe`."""

    box: BoxParameter = None


class DescribeClassQuery(RequestOptions):
    """Options of `GET /describe`."""

    class_name: str = Field(alias="class", description="The name of a seen or registered class.")
    include_text: bool = Field(default=True, description="Include the traits read from its text.")


class DescriptionResponse(BaseModel):
    """A suggested description. With a `name` added, it is a valid body for `POST /classes`."""

    attributes: AttributeMap = Field(examples=[{"has_crown_color::blue": True}])


@router.post("/describe", openapi_extra=IMAGE_BODY)
async def describe_image(
    request: Request, app_state: AppStateDep, query: Annotated[DescribeImageQuery, Query()]
) -> DescriptionResponse:
    """Predict the traits of an image, sent as for `/classify`. The image is not stored."""
    box, body = parse_box(query.box), await read_file(request, "image")
    describer = Describer(app_state.recognizer)
    attributes = await app_state.run_inference(
        request, lambda: describer.from_photo(extract_image_bytes(body), box)
    )
    return DescriptionResponse(attributes=attributes)


@router.get("/describe")
def describe_class(
    app_state: AppStateDep, query: Annotated[DescribeClassQuery, Query()]
) -> DescriptionResponse:
    """Return a registered class's attributes by the model's names, or a seen class's main ones."""
    describer = Describer(app_state.recognizer)
    attributes = describer.from_class(query.class_name, include_text=query.include_text)
    return DescriptionResponse(attributes=attributes)


@router.post("/lookalikes", openapi_extra=_DESCRIPTION_BODY)
async def find_similar_classes(request: Request, app_state: AppStateDep) -> Lookalikes:
    """Find the classes most similar to a description, excluding the class with its `name`."""
    body = await read_file(request, "file")

    def compare_description() -> Lookalikes:
        fields = parse_json(body)
        fields = {"name": _PLACEHOLDER_NAME} | fields if isinstance(fields, dict) else fields
        return Describer(app_state.recognizer).find_similar_classes(Description.parse(fields))

    return await run_in_threadpool(compare_description)


@router.post("/preview", response_class=Response, responses=_JPEG, openapi_extra=IMAGE_BODY)
async def create_preview(request: Request, app_state: AppStateDep) -> Response:
    """Convert an image to a JPEG for browsers, applying EXIF rotation. The image is not stored."""
    body = await read_file(request, "image")

    def convert_to_jpeg() -> bytes:
        data = extract_image_bytes(body)
        return encode_jpeg(
            app_state.recognizer.decode_image(data, max_size=_MAX_PREVIEW_SIZE).image
        )

    jpeg = await app_state.run_inference(request, convert_to_jpeg)
    return Response(jpeg, headers={"Cache-Control": "no-store"}, media_type="image/jpeg")
