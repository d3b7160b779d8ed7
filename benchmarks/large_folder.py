"""Measures the peak memory of `gemzsl classify` on a small and on a large directory.

Every image is listed, decoded, scored and written. The image graph runs once and its output is
reused, which saves about 15 minutes.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

_LINKS_PER_FILE = 1000  # File systems limit the number of hard links to one file.


def _create_images(directory: Path, image_count: int) -> None:
    directory.mkdir()
    for index in range(image_count):
        path = directory / f"IMG_{index:07}.JPG"
        if offset := index % _LINKS_PER_FILE:
            path.hardlink_to(directory / f"IMG_{index - offset:07}.JPG")
        else:
            Image.new("RGB", (32, 32)).save(path, "JPEG")


def _measure_peak_mb(root: Path) -> float:
    command = [sys.executable, "-m", "benchmarks.rss_probe", "classify", f"{root}/images"]
    command += ["--output", f"{root}/results.csv", "--state", f"{root}/state"]
    return int(subprocess.check_output(command)) / 2**20


def main() -> None:
    """For each directory size, measure a full run, then a resumed run with one new image."""
    parser = argparse.ArgumentParser(description=__doc__)
    help_text = "the size of the large directory; the small one has 1%% of it"
    parser.add_argument("image_count", type=int, nargs="?", default=100_000, help=help_text)
    args = parser.parse_args()
    for image_count in (max(args.image_count // 100, 1), args.image_count):
        with TemporaryDirectory() as root:
            _create_images(Path(root, "images"), image_count)
            full_mb = _measure_peak_mb(Path(root))
            _create_images(Path(root, "images", "new"), 1)
            resumed_mb = _measure_peak_mb(Path(root))
        print(f"{image_count:,} images: {full_mb:.0f} MB, and {resumed_mb:.0f} MB when resuming")


if __name__ == "__main__":
    main()
