"""The baseline server: a typical LitServe deployment of an ONNX graph."""

import argparse
import io
import os
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import litserve
import numpy as np
import onnxruntime as ort
from fastapi import Request
from PIL import Image

from gemzsl.images.decode import decode_image
from gemzsl.images.preprocess import pad_to_square_batch
from gemzsl.inference.signatures import IMAGE_INPUT_NAMES

_IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_STD = 255 * np.array([0.229, 0.224, 0.225], np.float32)


class BaselineApi(litserve.LitAPI):  # type: ignore[misc]
    """Decodes an image, runs the graph, and returns the indices of the five largest outputs."""

    def __init__(self, args: argparse.Namespace) -> None:
        timeout = 0.002 if args.batch > 1 else 0
        super().__init__(max_batch_size=args.batch, batch_timeout=timeout, api_path="/classify")
        self.args = args

    def setup(self, device: str) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = self.args.threads
        is_cuda = self.args.device == "cuda"
        if is_cuda:
            ort.preload_dlls()
        provider = "CUDAExecutionProvider" if is_cuda else "CPUExecutionProvider"
        # gemzsl disables this slow fused CPU kernel, so the baseline does too.
        disabled_optimizers = [] if is_cuda else ["SkipLayerNormFusion"]
        self.session = ort.InferenceSession(
            self.args.graph, options, providers=[provider], disabled_optimizers=disabled_optimizers
        )
        assert provider in self.session.get_providers(), f"{provider} is not available"
        self.is_gemzsl_graph = len(self.session.get_inputs()) == len(IMAGE_INPUT_NAMES)
        self.image_size = self.session.get_inputs()[0].shape[-1]

    def decode_request(self, request: Request, **_: Any) -> list[Any]:
        # The `Request` annotation makes LitServe pass the parsed multipart form.
        data, size = request["image"].file.read(), self.image_size
        if self.is_gemzsl_graph:
            use_full_image = np.zeros(1, np.float32)
            return [*pad_to_square_batch([decode_image(data, size).image], size), use_full_image]
        image = Image.open(io.BytesIO(data))
        if self.args.draft:
            image.draft("RGB", (size, size))
        pixels = np.asarray(image.convert("RGB").resize((size, size), Image.Resampling.BILINEAR))
        return [((pixels - _IMAGENET_MEAN) / _IMAGENET_STD).transpose(2, 0, 1)[None]]

    def batch(self, inputs: list[list[Any]]) -> list[Any]:
        return [np.concatenate(field) for field in zip(*inputs, strict=True)]

    def predict(self, x: list[Any], **_: Any) -> Any:
        input_names = [graph_input.name for graph_input in self.session.get_inputs()]
        return self.session.run(None, dict(zip(input_names, x, strict=True)))[0]

    def unbatch(self, output: Any) -> list[Any]:
        return list(output)

    def encode_response(self, output: Any, **_: Any) -> dict[str, list[int]]:
        return {"predictions": np.argsort(-output.ravel())[:5].tolist()}


def main() -> None:
    """Serve the graph on loopback."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", type=Path)
    for name in ("--workers", "--threads", "--batch", "--port"):
        parser.add_argument(name, type=int, required=True)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--draft", action="store_true", help="decode JPEGs at a reduced size")
    args = parser.parse_args()
    server = litserve.LitServer(
        BaselineApi(args), accelerator="cpu", workers_per_device=args.workers, timeout=False
    )
    server.run(
        "127.0.0.1", args.port, num_api_servers=1, log_level="warning", generate_client_file=False
    )


if __name__ == "__main__":
    main()
