"""Query parameters that several routes share."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from gemzsl.images.decode import MAX_BOX_FRACTION


class RequestOptions(BaseModel):
    """Base class for a route's query parameters. It rejects unknown names."""

    model_config = ConfigDict(extra="forbid")


_BOX_DESCRIPTION = (
    "The region to use, as `x0,y0,x1,y1` after EXIF rotation. The coordinates are pixels, or "
    f"fractions of the image size if none exceeds {MAX_BOX_FRACTION}."
)
BoxParameter = Annotated[str | None, Field(description=_BOX_DESCRIPTION)]
