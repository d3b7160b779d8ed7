"""The ONNX Runtime backend: int8 by default on a CPU, and fp16 on CUDA."""

import ctypes
import logging
import sys
import threading
from collections.abc import Callable

import onnxruntime as ort

from gemzsl._internal.system import get_cpu_count, release_memory
from gemzsl.artifacts.filenames import get_onnx_filename
from gemzsl.artifacts.model_directory import ModelDirectory, build_load_error
from gemzsl.config import Device, Precision, RuntimeName
from gemzsl.errors import ErrorCode, UnavailableError
from gemzsl.inference.signatures import CLASS_INPUT_NAMES, IMAGE_INPUT_NAMES, Arrays

log = logging.getLogger(__name__)

_MAX_THREAD_COUNT = 4
# Opening a second session takes about as long as it saves over this many uncontended calls.
_MULTITHREAD_CALL_THRESHOLD = 50
_CPU_PROVIDER = "CPUExecutionProvider"
_CUDA_PROVIDER = "CUDAExecutionProvider"
_CUDA_OPTIONS = {"cudnn_conv_algo_search": "HEURISTIC", "arena_extend_strategy": "kSameAsRequested"}


class OnnxRuntime:
    """Runs the graphs in ONNX Runtime.

    On a CPU, single-threaded calls give the best throughput under load. A second, multithreaded
    session gives the lowest latency to a call with `use_all_cores`.
    """

    name: RuntimeName = "onnx"

    def __init__(self, model: ModelDirectory, device: Device, precision: Precision | None) -> None:
        weights = model.read_weights()
        self._class_session = _load_graph(model, get_onnx_filename("class"), weights, cuda=False)
        self.precision: Precision = model.select_precision(precision, "fp16")
        self.device = "cuda"
        self._session_factory: Callable[[], ort.InferenceSession] | None = None
        session = None
        if device != "cpu" and _has_gpu():
            session = _try_open_cuda_session(
                model, get_onnx_filename("image", self.precision), weights
            )
        if session is None:
            if device == "cuda":
                detail = (
                    "CUDA does not work here. It needs an NVIDIA GPU, a driver for CUDA 13 and "
                    "gemzsl's `gpu` extra. Use --device cpu to run without it."
                )
                raise UnavailableError(ErrorCode.NO_CUDA, detail)
            self.device, self.precision = "cpu", model.select_precision(precision, "int8")
            name = get_onnx_filename("image", self.precision)
            session = _load_graph(model, name, weights, cuda=False)
            if (threads := min(get_cpu_count(), _MAX_THREAD_COUNT)) > 1:
                # The weights are read again on demand, so that they do not stay in memory.
                self._session_factory = lambda: _load_graph(
                    model, name, model.read_weights(), cuda=False, threads=threads
                )
        self._image_session = self._multithreaded_session = session
        self._session_lock = threading.Lock()
        self._uncontended_call_count = 0

    def open_multithreaded_session(self) -> None:
        """Open the multithreaded session once, unless the model's files have changed."""
        with self._session_lock:
            factory, self._session_factory = self._session_factory, None
            if factory:
                try:
                    self._multithreaded_session = factory()
                except UnavailableError as error:
                    log.warning("The loaded model continues with one thread per call: %s", error)

    def run_image(self, inputs: Arrays, use_all_cores: bool = False) -> Arrays:
        """Run the image graph."""
        self._uncontended_call_count += use_all_cores
        if self._session_factory and self._uncontended_call_count > _MULTITHREAD_CALL_THRESHOLD:
            self.open_multithreaded_session()
        session = self._multithreaded_session if use_all_cores else self._image_session
        outputs: Arrays = session.run(None, dict(zip(IMAGE_INPUT_NAMES, inputs, strict=True)))
        return outputs

    def run_class(self, inputs: Arrays) -> Arrays:
        """Run the class graph."""
        outputs: Arrays = self._class_session.run(
            None, dict(zip(CLASS_INPUT_NAMES, inputs, strict=True))
        )
        return outputs


def open_session(
    graph: bytes,
    weights: dict[str, bytes],
    *,
    cuda: bool,
    threads: int = 1,
    options: ort.SessionOptions | None = None,
) -> ort.InferenceSession:
    """Open a graph whose external tensors are in `weights`, file contents by file name."""
    options = options or ort.SessionOptions()
    options.intra_op_num_threads = threads
    # Threads that spin on after a run would starve the threads that decode images.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.log_severity_level = 4  # Failures are raised; ONNX Runtime need not print them too.
    files = list(weights.values())
    sizes = [len(file) for file in files]
    options.add_external_initializers_from_files_in_memory(list(weights), files, sizes)
    try:
        return ort.InferenceSession(
            graph,
            options,
            providers=[(_CUDA_PROVIDER, _CUDA_OPTIONS), _CPU_PROVIDER] if cuda else [_CPU_PROVIDER],
            enable_fallback=False,
            # On a CPU this fused kernel takes several times as long as its two parts.
            disabled_optimizers=[] if cuda else ["SkipLayerNormFusion"],
        )
    finally:
        release_memory()


def _load_graph(
    model: ModelDirectory, name: str, weights: dict[str, bytes], *, cuda: bool, threads: int = 1
) -> ort.InferenceSession:
    """Open a session for the verified graph file `name`."""
    graph = model.read_file(name)
    try:
        return open_session(graph, weights, cuda=cuda, threads=threads)
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise build_load_error(model.path / name, error) from error


def _has_gpu() -> bool:
    """Return whether the CUDA driver starts. The GPU build lists CUDA on every machine."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return _CUDA_PROVIDER in ort.get_available_providers() and driver.cuInit(0) == 0


def _try_open_cuda_session(
    model: ModelDirectory, name: str, weights: dict[str, bytes]
) -> ort.InferenceSession | None:
    """Open a CUDA session, or return None. ONNX Runtime itself would silently use the CPU."""
    model.read_file(name)  # A damaged graph is an error, not a reason to use the CPU.
    ort.preload_dlls()
    try:
        session = _load_graph(model, name, weights, cuda=True)
    except UnavailableError as error:
        log.warning("There is a GPU, but CUDA did not start: %s", error)
        return None
    if _CUDA_PROVIDER not in session.get_providers():
        log.warning("There is a GPU, but CUDA did not start. Install gemzsl's `gpu` extra.")
        return None
    return session
