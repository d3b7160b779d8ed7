"""Runs the gemzsl CLI with a constant image graph output, and prints its peak RSS in bytes.

The RSS is sampled at each image. The process's own peak occurs while the model loads, and would
hide any growth during the run.
"""

import atexit
from functools import cache

import psutil
from PIL import Image

from gemzsl.cli.main import main
from gemzsl.inference.engine import InferenceEngine
from gemzsl.inference.signatures import ImageOutputs

_original_encode_image = InferenceEngine.encode_image
_process, _peak_rss = psutil.Process(), 0


@cache
def _encode_blank_image(engine: InferenceEngine) -> ImageOutputs:
    return _original_encode_image(engine, Image.new("RGB", (64, 64)))


def _sample_rss(self: InferenceEngine, image: Image.Image) -> ImageOutputs:
    global _peak_rss
    _peak_rss = max(_peak_rss, _process.memory_info().rss)
    return _encode_blank_image(self)


if __name__ == "__main__":
    InferenceEngine.encode_image = _sample_rss  # type: ignore[method-assign]
    atexit.register(lambda: print(_peak_rss))
    main()
