"""Routes for monitoring: the liveness and readiness probes, and `/metrics`."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import BaseModel

from gemzsl.api.dependencies import AppStateDep

router = APIRouter(tags=["about"])


class HealthResponse(BaseModel):
    """The result of a successful probe."""

    status: str


@router.get("/health/live")
async def check_liveness() -> HealthResponse:
    """Return 200 while the process is running."""
    return HealthResponse(status="live")


@router.get("/health/ready")
async def check_readiness(app_state: AppStateDep) -> HealthResponse:
    """Return 200 if the model and the storage work and the server is not shutting down."""
    await app_state.readiness.raise_if_not_ready()
    return HealthResponse(status="ready")


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def get_metrics(app_state: AppStateDep) -> Response:
    """Return the metrics in the Prometheus text format."""
    body = generate_latest(app_state.metrics.registry)
    return Response(body, media_type=CONTENT_TYPE_PLAIN_0_0_4)
