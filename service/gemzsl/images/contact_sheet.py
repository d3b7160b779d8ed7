"""Rendering of captioned images in a grid."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont, ImageOps

_MAX_COLUMN_COUNT = 4
_THUMBNAIL_SIZE = (400, 400)
_MIN_PANEL_WIDTH = 300
_MARGIN = 20
_TITLE_HEIGHT = 52
_CAPTION_HEIGHT = 54
_TEXT_COLOR, _SUBTITLE_COLOR = "#18221e", "#5b6761"
# Pillow's default font has few glyphs beyond ASCII, so system fonts have priority.
_FONT_NAMES = ("DejaVuSans.ttf", "Arial Unicode.ttf", "arial.ttf")


class Panel(NamedTuple):
    """An image with a caption and a subtitle below it."""

    image: Image.Image
    caption: str
    subtitle: str = ""


def draw_contact_sheet(title: str, panels: Sequence[Panel]) -> Image.Image:
    """Draw `panels`, whose images must have the same size, in a grid under `title`."""
    thumbnails = [ImageOps.contain(panel.image, _THUMBNAIL_SIZE) for panel in panels]
    row_count = math.ceil(len(panels) / _MAX_COLUMN_COUNT)
    column_count = math.ceil(len(panels) / row_count)
    width, height = max(thumbnails[0].width, _MIN_PANEL_WIDTH), thumbnails[0].height
    step_x, step_y = width + _MARGIN, height + _CAPTION_HEIGHT + _MARGIN // 2
    size = _MARGIN + column_count * step_x, _MARGIN + _TITLE_HEIGHT + row_count * step_y
    sheet = Image.new("RGB", size, "white")
    draw = ImageDraw.Draw(sheet)

    def draw_text(x: int, y: int, text: str, font_size: int, max_width: int, color: str) -> None:
        font = _load_font(font_size)
        while draw.textlength(text, font) > max_width:
            text = text.removesuffix("...")[:-1] + "..."
        draw.text((x, y), text, color, font)

    draw_text(_MARGIN, _MARGIN, title, 26, sheet.width - 2 * _MARGIN, _TEXT_COLOR)
    for index, (panel, thumbnail) in enumerate(zip(panels, thumbnails, strict=True)):
        row, column = divmod(index, column_count)
        x, y = _MARGIN + column * step_x, _MARGIN + _TITLE_HEIGHT + row * step_y
        sheet.paste(thumbnail, (x, y))
        draw_text(x, y + height + 7, panel.caption, 18, width, _TEXT_COLOR)
        draw_text(x, y + height + 31, panel.subtitle, 14, width, _SUBTITLE_COLOR)
    return sheet


def _load_font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    for name in _FONT_NAMES:
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)
