"""Routes for `/gaze`: gaze, attribute and class heatmaps."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from gemzsl.api.dependencies import AppStateDep
from gemzsl.api.query_params import BoxParameter, RequestOptions
from gemzsl.api.request_body import IMAGE_BODY, extract_image_bytes, read_file
from gemzsl.images.encode import encode_png
from gemzsl.images.heatmap import Heatmap
from gemzsl.options import parse_box
from gemzsl.schemas import Point

router = APIRouter(tags=["gaze"])

_HEATMAP_DECIMALS = 10


class GazeQuery(RequestOptions):
    """Options that select the heatmap and its format."""

    attribute: str | None = Field(None, description="Return this attribute's attention map.")
    class_name: str | None = Field(
        None, alias="class", description="Weight the attribute maps by this class's description."
    )
    format: Literal["overlay", "mask", "json"] = "overlay"


class CachedImageQuery(GazeQuery):
    """Options of `GET /gaze`."""

    image_id: str = Field(description="The `image_id` in a response of `/classify`.")


class UploadedImageQuery(GazeQuery):
    """Options of `POST /gaze`."""

    box: BoxParameter = None


class HeatmapResponse(BaseModel):
    """A heatmap as rows of cells that cover the full image and sum to 1."""

    width: int
    height: int
    heatmap: list[list[float]]
    peak: Point


_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"model": HeatmapResponse, "content": {"image/png": {}}}
}


@router.get("/gaze", responses=_RESPONSES)
async def get_heatmap(
    request: Request, app_state: AppStateDep, query: Annotated[CachedImageQuery, Query()]
) -> Response:
    """Return a heatmap for a recently classified image. The default is the predicted human gaze."""

    def compute_response() -> Response:
        heatmap = app_state.recognizer.gaze(
            image_id=query.image_id, attribute=query.attribute, class_name=query.class_name
        )
        return _render_heatmap(heatmap, query)

    return await app_state.run_inference(request, compute_response)


@router.post("/gaze", responses=_RESPONSES, openapi_extra=IMAGE_BODY)
async def create_heatmap(
    request: Request, app_state: AppStateDep, query: Annotated[UploadedImageQuery, Query()]
) -> Response:
    """Return a heatmap for an image, sent as for `/classify`. The image is not stored."""
    box, body = parse_box(query.box), await read_file(request, "image")

    def compute_response() -> Response:
        image = extract_image_bytes(body)
        heatmap = app_state.recognizer.gaze(
            image, attribute=query.attribute, class_name=query.class_name, box=box
        )
        return _render_heatmap(heatmap, query)

    return await app_state.run_inference(request, compute_response)


def _render_heatmap(heatmap: Heatmap, query: GazeQuery) -> Response:
    headers = {"Cache-Control": "no-store"}
    if query.format == "json":
        grid = heatmap.grid.round(_HEATMAP_DECIMALS).tolist()
        result = HeatmapResponse(
            width=heatmap.width, height=heatmap.height, heatmap=grid, peak=heatmap.peak
        )
        return Response(result.model_dump_json(), headers=headers, media_type="application/json")
    image = heatmap.mask() if query.format == "mask" else heatmap.overlay()
    return Response(encode_png(image), headers=headers, media_type="image/png")
