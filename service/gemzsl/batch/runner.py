"""Parallel classification of a batch run's tasks."""

import hashlib
from collections.abc import Generator, Iterable
from dataclasses import replace

from pydantic_core import to_json

from gemzsl._internal.parallel import map_in_threads
from gemzsl.batch.run_metadata import RunSettings, SettingKey
from gemzsl.batch.tasks import ImageTask, TaskResult
from gemzsl.images.errors import capture_image_error
from gemzsl.options import ClassifyOptions
from gemzsl.recognizer import Recognizer
from gemzsl.schemas import Classification

_CHECKSUM_LENGTH = 12


class BatchRunner:
    """Classifies tasks with fixed options, against the classes as they were at construction."""

    def __init__(self, recognizer: Recognizer, options: ClassifyOptions) -> None:
        self._recognizer = recognizer
        self._options = options
        self._candidates = recognizer.resolve_candidates(options)
        self.vocabulary = recognizer.classes.vocabulary
        self.prediction_count = min(options.top_k, len(self._candidates.indices))

    def get_settings(self) -> RunSettings:
        """Return everything but the task that a result depends on, in its stored format."""
        return {
            SettingKey.MODEL_VERSION: self._recognizer.manifest.version,
            SettingKey.PRECISION: self._recognizer.get_runtime_info().precision,
            SettingKey.MODE: self._options.mode,
            SettingKey.TOP_K: self._options.top_k,
            SettingKey.EXPLAIN: "on" if self._options.explain else "off",
            SettingKey.CANDIDATE_COUNT: f"{len(self._candidates.indices):,} classes",
            SettingKey.CANDIDATE_CHECKSUM: self._compute_candidate_checksum(),
        }

    def classify_tasks(self, tasks: Iterable[ImageTask]) -> Generator[tuple[ImageTask, TaskResult]]:
        """Yield each task, in order, with its result or its image's error. Raise model failures."""

        def run_task(task: ImageTask) -> tuple[ImageTask, TaskResult]:
            return task, capture_image_error(lambda: self._classify_task(task))

        return map_in_threads(run_task, tasks, self._recognizer.get_runtime_info().concurrency)

    def _classify_task(self, task: ImageTask) -> Classification:
        options = replace(self._options, box=task.get_box())
        result = self._recognizer.classify_with_options(task.path, options, self._candidates)
        task.validate_orientation(result.width, result.height)
        return result

    def _compute_candidate_checksum(self) -> str:
        """Hash the candidate classes' names, descriptions and example ids."""
        registry = self._recognizer.classes
        snapshot, indices = self._candidates
        names = {snapshot.names[index] for index in indices}
        with_examples = {entry.name for entry in snapshot.registered.values() if entry.examples}
        digest = hashlib.sha256(to_json(sorted(names)))
        for description in registry.iter_descriptions():
            if (name := description.name) in names:
                example_ids = registry.examples.ids(name) if name in with_examples else []
                digest.update(to_json([description.attributes, description.traits, example_ids]))
                digest.update((description.text or "").encode())
        return digest.hexdigest()[:_CHECKSUM_LENGTH]
