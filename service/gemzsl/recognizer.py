"""`Recognizer`: the facade that the Python API, the CLI and the REST API share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from gemzsl._internal.parallel import map_in_threads
from gemzsl._internal.timing import time_stage
from gemzsl._internal.types import FloatArray
from gemzsl.artifacts.model_directory import ModelDirectory
from gemzsl.config import Device, ImageCacheSettings, Mode, Precision, RuntimeName
from gemzsl.descriptions.description import Description
from gemzsl.descriptions.proportions import reject_mixed_scales
from gemzsl.errors import GemzslError
from gemzsl.images.decode import Box, DecodedImage, ImageSource
from gemzsl.images.errors import capture_image_error
from gemzsl.images.heatmap import Heatmap
from gemzsl.inference.engine import InferenceEngine, RuntimeInfo, open_runtime
from gemzsl.inference.explanation import Explainer
from gemzsl.inference.heatmaps import HeatmapGenerator
from gemzsl.inference.scoring import get_temperature
from gemzsl.inference.signatures import ImageOutputs
from gemzsl.options import (
    ClassifyOptions,
    build_option_error,
    to_box,
    to_builtin_types,
    validate_choice,
)
from gemzsl.registry.class_lists import ClassLists
from gemzsl.registry.class_registry import ClassRegistry
from gemzsl.registry.heatmap_weights import compute_class_weights, create_attribute_weights
from gemzsl.registry.importers import read_descriptions
from gemzsl.registry.pending_classes import validate_class_count
from gemzsl.registry.ranking import Candidates, rank_candidates, select_candidates
from gemzsl.registry.similarity import attach_similar_classes
from gemzsl.schemas import Classification, Registration
from gemzsl.storage.image_cache import ImageCache
from gemzsl.storage.storage import Storage


class Recognizer:
    """A loaded model and its classes. Create one with `load`. All methods are thread-safe.

    Errors are subclasses of `GemzslError`. Besides those that a method lists, it raises
    `UnavailableError` if the model fails to run or the state cannot be read or written.

    Attributes:
        manifest: The model's name, version, attributes, seen classes and calibration.
        classes: Lists, reads and removes classes.
        examples: Manages the example images of registered classes.
        lists: Manages named class lists.
    """

    def __init__(
        self, model: ModelDirectory, engine: InferenceEngine, storage: Storage, cache: ImageCache
    ) -> None:
        self.manifest = model.manifest
        self.classes = ClassRegistry(model, engine, storage.class_database)
        self.examples = self.classes.examples
        self.lists = ClassLists(self.classes)
        self._engine = engine
        self._storage = storage
        self._heatmaps = HeatmapGenerator(engine, cache)

    @classmethod
    def load(
        cls,
        model: str | Path = "birds",
        *,
        state: str | Path | None = None,
        device: Device = "auto",
        runtime: RuntimeName = "onnx",
        precision: Precision | None = None,
        image_cache: ImageCacheSettings | None = None,
    ) -> Self:
        """Load a model and open its state.

        Args:
            model: The name of a bundled model, or the path of a model directory.
            state: A directory or PostgreSQL URL that stores classes, examples, lists and cached
                images. With None, they are held in memory until `close`.
            device: `cpu`, `cuda`, or `auto` to use CUDA if it is available.
            runtime: `onnx` or `torchscript`.
            precision: `fp32`, `fp16` or `int8`. With None, the runtime selects one.
            image_cache: The time to live and size limit of images cached by `keep=True`.

        Returns:
            A recognizer. Call `close`, or use it as a context manager.

        Raises:
            GemzslError: An option is invalid, the model is missing or damaged, or the device or
                the state cannot be used.
        """
        validate_choice("device", device, get_args(Device))
        validate_choice("runtime", runtime, get_args(RuntimeName))
        validate_choice("precision", precision, (None, *get_args(Precision)))
        model_directory = ModelDirectory.open(model)
        backend = open_runtime(model_directory, runtime, device, precision)
        with ExitStack() as cleanup:
            storage = cleanup.enter_context(closing(Storage(state)))
            engine = InferenceEngine(backend, model_directory.manifest.input_side)
            cleanup.callback(engine.batcher.close)
            cache = ImageCache(storage.image_database, image_cache or ImageCacheSettings())
            recognizer = cls(model_directory, engine, storage, cache)
            cleanup.pop_all()
        return recognizer

    def classify(
        self,
        photo: ImageSource,
        *,
        mode: Mode = "gzsl",
        top_k: int = 5,
        classes: Sequence[str] | None = None,
        class_list: str | None = None,
        box: Sequence[float] | None = None,
        explain: bool = False,
        embedding: bool = False,
        keep: bool = False,
    ) -> Classification:
        """Classify one image.

        Args:
            photo: A path, the bytes of an image file, or a Pillow image.
            mode: `gzsl` ranks seen and registered classes; `zsl` ranks only registered ones.
            top_k: The maximum number of predictions. With `explain`, at most 20.
            classes: Rank only the classes with these names.
            class_list: Rank only the members of this list. Excludes `classes`.
            box: Classify only the region x0, y0, x1, y1, in pixels or as fractions of the image.
            explain: Add the attribute groups for and against each prediction.
            embedding: Add the image embedding.
            keep: Cache the image, and add an `image_id` that `gaze` accepts.

        Returns:
            The predictions in descending order of score, with the requested additions.

        Raises:
            InvalidInputError: The image, an option or a name in `classes` is invalid.
            TooLargeError: The image exceeds a size limit.
            NotFoundError: `class_list` does not exist.
            ConflictError: A class in `classes` is inactive, or there is no candidate class.
        """
        options = ClassifyOptions(
            mode=mode,
            top_k=top_k,
            classes=classes,
            class_list=class_list,
            box=box,
            explain=explain,
            embedding=embedding,
            keep=keep,
        )
        return self.classify_with_options(photo, options)

    def classify_with_options(
        self, image: ImageSource, options: ClassifyOptions, candidates: Candidates | None = None
    ) -> Classification:
        """Classify one image with validated `options`. The result and errors are as in `classify`.

        Pass the result of `resolve_candidates` as `candidates` to rank the same classes for many
        images, regardless of concurrent registrations.
        """
        candidates = candidates or self.resolve_candidates(options)
        calibration, mode = self.manifest.calibration, options.mode
        decoded = self.decode_image(image, to_box(options.box))
        if options.explain:
            outputs, maps = self.compute_attribute_maps(decoded.image)
        else:
            outputs = self.embed_image(decoded.image)
        embedding = outputs.embedding
        predictions = rank_candidates(embedding, candidates, calibration, mode, options.top_k)
        if options.explain:
            vocabulary, temperature = self.classes.vocabulary, get_temperature(calibration, mode)
            explainer = Explainer(self._engine, vocabulary, embedding, maps, decoded.box)
            for prediction in predictions:
                inputs = self.classes.get_class_inputs(prediction.name, candidates.snapshot)
                prediction.explanation = explainer.explain(inputs, temperature)
        cache_image = self._heatmaps.cache_image
        return Classification(
            image_id=cache_image(image, decoded, outputs.gaze) if options.keep else None,
            model=self.manifest.name,
            model_version=self.manifest.version,
            mode=mode,
            width=decoded.width,
            height=decoded.height,
            predictions=predictions,
            unknown=calibration.is_out_of_distribution(float(outputs.in_distribution_score)),
            embedding=embedding.tolist() if options.embedding else None,
        )

    def classify_many(
        self, photos: Iterable[ImageSource], **options: Any
    ) -> Iterator[Classification | GemzslError]:
        """Classify images in parallel on all cores.

        Args:
            photos: Paths, file bytes or Pillow images. The iterable is consumed lazily.
            **options: The keyword arguments of `classify`, applied to every image.

        Returns:
            An iterator with one item per image, in input order: its `Classification`, or the
            error if that image is invalid.

        Raises:
            GemzslError: From the call, if `options` are invalid or select no class. From the
                iterator, if the model or the state fails.
        """
        validated_options = ClassifyOptions(**options)
        self.resolve_candidates(validated_options)

        def classify_image(image: ImageSource) -> Classification | GemzslError:
            return capture_image_error(lambda: self.classify_with_options(image, validated_options))

        return map_in_threads(classify_image, photos, self._engine.concurrency)

    @time_stage("classes")
    def resolve_candidates(self, options: ClassifyOptions) -> Candidates:
        """Return the classes that `options` select in the current snapshot.

        Raises the errors that `classify` lists for `classes`, `class_list` and `mode`.
        """
        snapshot, indices = self.classes.get_snapshot(), None
        if options.classes is not None:
            names = [options.classes] if isinstance(options.classes, str) else options.classes
            indices = np.unique(np.fromiter(map(snapshot.get_class_index, names), np.intp))
        elif options.class_list is not None:
            indices = self.lists.get_class_indices(options.class_list, snapshot)
        return select_candidates(snapshot, indices, options.mode)

    def gaze(
        self,
        photo: ImageSource | None = None,
        *,
        image_id: str | None = None,
        attribute: str | None = None,
        class_name: str | None = None,
        box: Sequence[float] | None = None,
    ) -> Heatmap:
        """Compute a heatmap of an image: by default, the predicted human gaze.

        Args:
            photo: A path, the bytes of an image file, or a Pillow image.
            image_id: Instead of `photo` and `box`, an id from `classify(..., keep=True)`.
            attribute: Map the model's attention for this attribute or part instead.
            class_name: Map the weighted attention for this class's attributes instead.
                Excludes `attribute`.
            box: Analyze only the region x0, y0, x1, y1, in pixels or as fractions of the image.

        Returns:
            A heatmap with `grid`, `peak`, `mask()` and `overlay()`.

        Raises:
            InvalidInputError: The image, a name or the combination of arguments is invalid.
            TooLargeError: The image exceeds a size limit.
            NotFoundError: `image_id` is unknown, expired or evicted.
            ConflictError: The class is inactive.
        """
        if attribute is not None and class_name is not None:
            raise build_option_error("Pass either an attribute or a class, not both.")
        weights = None
        if class_name is not None:
            weights = compute_class_weights(class_name, self.classes)
        elif attribute is not None:
            weights = create_attribute_weights(attribute, self.classes, self.manifest.parts)
        if photo is not None and image_id is None:
            return self._heatmaps.create_heatmap(photo, to_box(box), weights)
        if image_id is not None and photo is None and box is None:
            return self._heatmaps.create_cached_heatmap(image_id, weights)
        raise build_option_error("Pass either an image with an optional box, or only an image_id.")

    def add_class(
        self,
        name: str,
        attributes: ArrayLike | Mapping[str, Any] | None = None,
        *,
        traits: Iterable[str] | None = None,
        text: str | None = None,
        replace: bool = False,
    ) -> Registration:
        """Register one class from its description.

        Args:
            name: The class name.
            attributes: A vector in the order of `manifest.attributes`, or a mapping from
                attribute names to values.
            traits: Strings such as `"crown color: blue"`, alone or in addition to a mapping.
            text: An English description, read for the groups that the others do not describe.
            replace: Overwrite the description of a registered class with this name.

        Returns:
            The status of the class, the inferred traits, and the most similar known classes.

        Raises:
            GemzslError: As in `add_classes`.
        """
        if isinstance(attributes, Mapping):
            values: Any = {key: to_builtin_types(value) for key, value in attributes.items()}
        else:
            values = to_builtin_types(attributes)
        trait_list = traits if isinstance(traits, str | None) else list(traits)
        fields = {"name": name, "attributes": values, "traits": trait_list, "text": text}
        return self.add_classes([fields], replace=replace)[0]

    def add_classes(
        self,
        classes: Iterable[Description | Mapping[str, Any]],
        *,
        replace: bool = False,
        skip_seen: bool = False,
    ) -> list[Registration]:
        """Register several classes atomically: on any error, none is registered.

        Args:
            classes: Mappings with the keys `name`, `attributes`, `traits` and `text` (see
                `add_class`), or `Description` objects.
            replace: Overwrite the descriptions of registered classes with these names.
            skip_seen: Report seen classes as `skipped` instead of raising an error. This is for
                the rows of a table, so the check for mixed scales is omitted too.

        Returns:
            One result per distinct class, in input order. With at most 20 results, each lists
            the most similar known classes.

        Raises:
            InvalidInputError: A name or description is invalid.
            ConflictError: A class is a seen class, appears twice with different descriptions,
                belongs to an unrelated model, or has another description and `replace` is False.
            TooLargeError: A name or text is too long, or the registry would exceed its limit.
        """
        class_count = len(classes) if isinstance(classes, Sized) else 0
        validate_class_count(class_count)
        descriptions: Iterable[Description] = (
            item
            if isinstance(item, Description)
            else Description.parse(item, f"Item {number}: " if class_count != 1 else "")
            for number, item in enumerate(classes, 1)
        )
        if not skip_seen:  # The table reader has already applied one scale to all rows.
            descriptions = reject_mixed_scales(descriptions, self.classes.vocabulary)
        registrations = self.classes.add(descriptions, replace=replace, skip_seen=skip_seen)
        self.classes.get_snapshot()  # Encode the new classes now, not in the next `classify`.
        attach_similar_classes(registrations, self.classes)
        return registrations

    def import_classes(
        self, source: str | Path, *, replace: bool = False, dry_run: bool = False
    ) -> list[Registration]:
        """Register the classes of a class table or dataset atomically, skipping seen classes.

        Args:
            source: A CSV, TSV or xlsx file, or a directory with a class table or a benchmark.
            replace: Overwrite the descriptions of registered classes with these names.
            dry_run: Validate and report, but store nothing.

        Returns:
            One result per distinct class, in input order.

        Raises:
            GemzslError: `source` is missing or invalid, or as in `add_classes`.
        """
        descriptions = read_descriptions(Path(source), self.classes.vocabulary)
        return self.classes.add(descriptions, replace=replace, skip_seen=True, dry_run=dry_run)

    def decode_image(
        self, image: ImageSource, box: Box | None = None, max_size: int | None = None
    ) -> DecodedImage:
        """Decode `image`, crop it to `box`, and downscale it to at most `max_size` pixels a side.

        `max_size` defaults to the model's input size. Blocks while all decode slots are in use.
        Raises `InvalidInputError` or `TooLargeError` for an unusable image or box.
        """
        return self._engine.decode_image(image, box, max_size)

    def embed_image(self, image: Image.Image) -> ImageOutputs:
        """Return the image graph's outputs for an image from `decode_image`."""
        return self._engine.encode_image(image)

    def compute_attribute_maps(self, image: Image.Image) -> tuple[ImageOutputs, FloatArray]:
        """Return the image graph's outputs and attribute maps [K, G, G] of a decoded image."""
        return self._heatmaps.compute_attribute_maps(image)

    def get_runtime_info(self) -> RuntimeInfo:
        """Return the runtime, device and precision in use, and the useful concurrency."""
        return self._engine.get_runtime_info()

    def get_queue_depth(self) -> int:
        """Return the number of images queued for the image graph."""
        return self._engine.batcher.queue_depth

    def observe_batch_sizes(self, callback: Callable[[int], None]) -> None:
        """Call `callback` with the size of every later batch of the image graph."""
        self._engine.batcher.on_batch = callback

    def warm_up(self) -> None:
        """Load the registered classes and open every session, so that the first call is fast."""
        self._engine.runtime.open_multithreaded_session()
        self.classes.get_snapshot()

    def check_health(self) -> None:
        """Raise `UnavailableError` unless the model runs and the state is readable."""
        self._engine.check_health()
        self._storage.check_health()

    def delete_expired_images(self) -> None:
        """Delete the cached images that have expired or exceed the size limit."""
        self._heatmaps.image_cache.delete_expired()

    def get_or_create_api_key(self) -> str:
        """Return the API key stored in the state, generating it on first use."""
        return self._storage.get_or_create_api_key()

    def close(self) -> None:
        """Stop the inference threads and close the state. An in-memory state is discarded."""
        self._engine.batcher.close()
        self._storage.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
