"""The pipeline of `gemzsl train`: read the dataset, then train, export and evaluate a model."""

import logging
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from platformdirs import user_cache_path

from gemzsl import __version__
from gemzsl._internal.atomic_write import validate_output_file, write_atomically
from gemzsl._internal.system import get_cpu_count
from gemzsl.artifacts.manifest import Capabilities, Manifest
from gemzsl.artifacts.model_directory import CARD_FILE, ModelDirectory
from gemzsl.artifacts.output_directory import stage_model_directory, validate_output_directory
from gemzsl.config import Device
from gemzsl.inference.backends.torchscript import select_torch_device
from gemzsl.recognizer import Recognizer
from gemzsl_training.config.recipe import Recipe
from gemzsl_training.context import TrainedModel, TrainingContext
from gemzsl_training.data.factory import read_training_data
from gemzsl_training.engine.step_cache import StepCache
from gemzsl_training.evaluation.evaluator import evaluate_model
from gemzsl_training.export.writer import (
    build_backbone_sources,
    compute_checksums,
    get_export_precisions,
    write_graphs,
)
from gemzsl_training.methods.registry import EvaluationOnlyMethod, get_benchmark_name, get_method
from gemzsl_training.reporting.html_report import render_html_report
from gemzsl_training.reporting.markdown_tables import format_summary
from gemzsl_training.reporting.model_card import render_model_card
from gemzsl_training.reporting.report_path import resolve_report_path

log = logging.getLogger(__name__)


class TrainingPipeline:
    """One training run. The constructor validates the output paths and reads the dataset."""

    def __init__(
        self,
        data_directory: Path,
        recipe: Recipe,
        output_directory: Path,
        benchmark: str | None = None,
        *,
        report: Path | None = None,
        overwrite: bool = False,
    ) -> None:
        self._recipe, self._output_directory, self._overwrite = recipe, output_directory, overwrite
        self.report_path: Path | None = None
        if not isinstance(get_method(recipe), EvaluationOnlyMethod):
            validate_output_directory(output_directory, overwrite=overwrite)
            self.report_path = resolve_report_path(output_directory, report, overwrite=overwrite)
        benchmark = benchmark or get_benchmark_name(recipe, data_directory)
        self._dataset = read_training_data(data_directory, benchmark, recipe.columns)

    def run(self, device: Device, cache: Path | None) -> TrainedModel | dict[str, Any] | None:
        """Train, export and evaluate the model. `cache` is the directory of the step cache.

        An `EvaluationOnlyMethod` writes no output and returns its metrics. In distributed
        training, only the main process writes and returns the model.
        """
        torch.set_num_threads(get_cpu_count())
        method, torch_device = get_method(self._recipe), select_torch_device(device)
        cache = cache or user_cache_path("gemzsl", appauthor=False) / "training"
        log.info("Training on %s. Completed steps are cached in %s.", torch_device, cache)
        with TemporaryDirectory() as temporary_directory:
            context = TrainingContext(
                dataset=self._dataset,
                config=self._recipe,
                device=torch_device,
                cache=StepCache(cache, __version__),
                temporary_directory=Path(temporary_directory),
            )
            if isinstance(method, EvaluationOnlyMethod):
                return method.evaluate(context)
            if trained := method.train(replace(context, dataset=self._dataset.without_test_data())):
                log.info("Validation classes: %s.", format_summary(trained.validation_metrics))
                self._write_outputs(trained)
        return trained

    def _write_outputs(self, trained: TrainedModel) -> None:
        """Write the model, then the report, so that an interrupted export leaves neither."""
        with stage_model_directory(self._output_directory, overwrite=self._overwrite) as staging:
            report = self._evaluate_model(self._export_model(trained, staging), trained)
        if self.report_path:
            validate_output_file(self.report_path, overwrite=self._overwrite)
            with write_atomically(self.report_path) as temporary_path:
                temporary_path.write_text(report, encoding="utf-8")

    def _export_model(self, trained: TrainedModel, directory: Path) -> ModelDirectory:
        """Write the weights, the graphs and a manifest without `accuracy` into `directory`."""
        backbones = build_backbone_sources(trained)
        version = write_graphs(trained, backbones, directory)
        manifest = Manifest(
            name=self._output_directory.resolve().name,
            version=version,
            method=trained.method,
            terms=self._dataset.license_terms,
            input_side=trained.input_size,
            backbones=backbones,
            checksums=compute_checksums(directory),
            precisions=get_export_precisions(trained),
            calibration=trained.calibration,
            capabilities=Capabilities(
                human_gaze=trained.human_gaze,
                partial_descriptions=True,
                examples=True,
                unknown=True,
            ),
            recipe=self._recipe.model_dump(),
            attributes=self._dataset.vocabulary.attributes,
            parts=trained.parts,
            ignored_columns=self._dataset.vocabulary.ignored_columns,
            seen_classes=self._dataset.seen.names,
        )
        model = ModelDirectory(directory, manifest)
        model.write_manifest()
        return model

    def _evaluate_model(self, model: ModelDirectory, trained: TrainedModel) -> str:
        """Evaluate `model`, write its metrics to the manifest and card, and return the report."""
        with Recognizer.load(model.path) as recognizer:
            result = evaluate_model(recognizer, self._dataset)
            report = render_html_report(recognizer, self._dataset, trained, result)
        if result.metrics["photos"]:
            log.info("Test set: %s.", format_summary(result.metrics))
        accuracy = result.metrics | {"validation": trained.validation_metrics}
        manifest = model.manifest.model_copy(update={"accuracy": accuracy})
        ModelDirectory(model.path, manifest).write_manifest()
        fields = trained.model_card_fields | {"Data": self._dataset.credit}
        (model.path / CARD_FILE).write_text(render_model_card(manifest, fields), encoding="utf-8")
        return report
