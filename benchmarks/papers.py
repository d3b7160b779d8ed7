"""Trains the papers' methods, and prints their table in docs/results.md as Markdown.

Each row is one `gemzsl train` run. Its metrics are saved under `--output`, so a rerun resumes.
"""

import argparse
import json
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.tables import print_table
from gemzsl.artifacts.model_directory import ModelDirectory

_NO_COSINE, _NO_MSE = "classifier.cosine=false", "loss.mse=0"
_NO_DISTANCE, _NO_GAZE = "loss.distance=0", "loss.gaze=0"
_STRUCTURED, _DEVISE = "supervision=structured", "learner=devise"
_GEM, _VSE, _SERVED_VSE = "gem-paper-cub", "vse-paper-cub", "vse"


class _Run(NamedTuple):
    title: str
    recipe: str
    overrides: tuple[str, ...] = ()


_RUNS = {
    "baseline": _Run("GEM-ZSL: baseline", _GEM, (_NO_COSINE, _NO_MSE, _NO_DISTANCE, _NO_GAZE)),
    "mse": _Run("+ MSE", _GEM, (_NO_COSINE, _NO_DISTANCE, _NO_GAZE)),
    "distance": _Run("+ distance", _GEM, (_NO_COSINE, _NO_GAZE)),
    "cosine": _Run("+ cosine", _GEM, (_NO_GAZE,)),
    "gaze": _Run("+ gaze loss", _GEM),
    "semantic": _Run("VSE: semantic", _VSE),
    "structured": _Run("VSE: oracle, structured", _VSE, (_STRUCTURED,)),
    "flat": _Run("VSE: oracle, flat", _VSE, ("supervision=flat",)),
    "devise": _Run("DeViSE: semantic", _VSE, (_DEVISE,)),
    "devise-oracle": _Run("DeViSE: oracle", _VSE, (_DEVISE, _STRUCTURED)),
    "vse": _Run("`vse`, as served", _SERVED_VSE),
}


def main() -> None:
    """Train the selected runs that have no saved metrics, then print the table."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.papers", description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of the CUB dataset")
    parser.add_argument("--output", type=Path, default=Path("paper-results"))
    parser.add_argument("--only", nargs="+", choices=_RUNS, default=list(_RUNS))
    parser.add_argument("--scale", choices=("small", "full"), default="small")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    output_directory = args.output / f"{args.scale}-seed-{args.seed}"
    output_directory.mkdir(parents=True, exist_ok=True)
    rows = []
    for name in args.only:
        run, metrics_path = _RUNS[name], output_directory / f"{name}.json"
        if not metrics_path.is_file():
            metrics_path.write_text(json.dumps(_train_model(run, output_directory / name, args)))
        rows.append([run.title, *_format_metrics(json.loads(metrics_path.read_bytes()))])
    headers = ["", "T1", "U", "S", "H", "H at gamma 0", "Gaze AUC", "Gaze NSS"]
    print_table(f"CUB at {args.scale} scale, seed {args.seed}", headers, rows)


def _train_model(run: _Run, model_directory: Path, args: argparse.Namespace) -> Any:
    """Run `gemzsl train` and return the test metrics. Exit with its exit code if it fails."""
    is_served = run.recipe == _SERVED_VSE
    recipe = run.recipe if is_served or args.scale == "full" else f"{run.recipe}-small"
    command = ["gemzsl", "train", str(args.data), "--dataset=cub", f"--recipe={recipe}"]
    command += [f"--output={model_directory}", f"--seed={args.seed}"]
    command += [f"--set={override}" for override in run.overrides]
    command.append("--overwrite" if is_served else "--set=export=false")
    print(shlex.join(command), file=sys.stderr)
    process = subprocess.run([sys.executable, "-m", *command], stdout=subprocess.PIPE)
    if process.returncode:
        sys.exit(process.returncode)
    if is_served:
        return ModelDirectory.open(model_directory).manifest.accuracy
    return json.loads(process.stdout)


def _format_metrics(metrics: dict[str, Any]) -> list[str]:
    """Return the table cells. A metric that the method does not report is left empty."""
    values = [(metrics[name], 1) for name in ("t1", "unseen", "seen", "h")]
    values.append((metrics.get("without_gamma", {}).get("h"), 1))
    values += [(metrics.get("gaze_auc"), 3), (metrics.get("gaze_nss"), 2)]
    return ["" if value is None else f"{value:.{digits}f}" for value, digits in values]


if __name__ == "__main__":
    main()
