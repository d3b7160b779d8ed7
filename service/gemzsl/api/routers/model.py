"""Routes that describe the loaded model: `/attributes` and `/model`."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from gemzsl.api.dependencies import AppStateDep
from gemzsl.artifacts.manifest import Attribute, Calibration, Capabilities
from gemzsl.config import Precision, RuntimeName

router = APIRouter(tags=["about"])


class AttributesResponse(BaseModel):
    """The model's attributes, in the order of an attribute vector."""

    attributes: list[Attribute]


class ModelResponse(BaseModel):
    """The loaded model, and the device, runtime and precision in use."""

    name: str
    version: str
    method: str
    terms: str
    capabilities: Capabilities
    calibration: Calibration
    parts: list[str] = Field(description="Learned parts. `/gaze?attribute=` accepts these names.")
    accuracy: dict[str, Any] | None
    device: str
    runtime: RuntimeName
    precision: Precision


@router.get("/attributes")
async def list_attributes(app_state: AppStateDep) -> AttributesResponse:
    """List the attributes that a class description can use."""
    return AttributesResponse(attributes=app_state.recognizer.manifest.attributes)


@router.get("/model")
async def get_model(app_state: AppStateDep) -> ModelResponse:
    """Return the metadata of the loaded model."""
    runtime = app_state.recognizer.get_runtime_info()
    fields = {"device": runtime.device, "runtime": runtime.name, "precision": runtime.precision}
    return ModelResponse.model_validate(dict(app_state.recognizer.manifest) | fields)
