"""Routes for `/classes/{name}/examples`: the example images of a registered class."""

import re

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.routing import Match
from starlette.types import Scope

from gemzsl.api.dependencies import AppStateDep
from gemzsl.api.request_body import MULTI_IMAGE_BODY, extract_image_bytes, read_files


class _ExamplesRoute(APIRoute):
    """Matches on the raw path, so that the class name `a%2Fexamples` does not select this route."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        if re.search(rb"/classes/.+/examples(/[^/]+)?$", scope.get("raw_path") or b""):
            return super().matches(scope)
        return Match.NONE, {}


router = APIRouter(prefix="/classes/{name:path}", tags=["examples"], route_class=_ExamplesRoute)


class ExamplesResponse(BaseModel):
    """The IDs of a class's example images."""

    examples: list[str]


@router.post("/examples", status_code=201, openapi_extra=MULTI_IMAGE_BODY)
async def add_examples(request: Request, app_state: AppStateDep, name: str) -> ExamplesResponse:
    """Add example images to a registered class, atomically, to improve its accuracy."""
    bodies = await read_files(request, "image")

    def store_examples() -> list[str]:
        return app_state.recognizer.examples.add(name, list(map(extract_image_bytes, bodies)))

    return ExamplesResponse(examples=await app_state.run_inference(request, store_examples))


@router.get("/examples")
def list_examples(app_state: AppStateDep, name: str) -> ExamplesResponse:
    """List the IDs of a class's example images."""
    return ExamplesResponse(examples=app_state.recognizer.examples.ids(name))


@router.delete("/examples", status_code=204, response_class=Response)
def delete_examples(app_state: AppStateDep, name: str) -> None:
    """Delete all example images of a class."""
    app_state.recognizer.examples.remove(name)


@router.get(
    "/examples/{example_id}",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": {}}}},
)
def get_example(app_state: AppStateDep, name: str, example_id: str) -> Response:
    """Return the stored, downscaled copy of an example image."""
    jpeg = app_state.recognizer.examples.get_image(name, example_id)
    return Response(jpeg, media_type="image/jpeg")


@router.delete("/examples/{example_id}", status_code=204, response_class=Response)
def delete_example(app_state: AppStateDep, name: str, example_id: str) -> None:
    """Delete one example image."""
    app_state.recognizer.examples.remove(name, example_id)
