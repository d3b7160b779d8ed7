"""Counts the out-of-distribution images that the `birds` model flags as unknown."""

import argparse
from pathlib import Path

import skimage.data

from gemzsl import GemzslError, Recognizer
from gemzsl.images.discovery import find_images


def main() -> None:
    """Print each image that is not flagged, then the totals. Undecodable files are skipped."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="*", help="default: scikit-image's images")
    directories = parser.parse_args().directories or [Path(skimage.data.__file__).parent]
    paths, is_unknown = list(find_images(directories)), []
    with Recognizer.load() as recognizer:
        for path, result in zip(paths, recognizer.classify_many(paths), strict=True):
            if not isinstance(result, GemzslError):
                is_unknown.append(result.unknown)
                if not result.unknown:
                    print(f"not flagged: {path.name}")
    print(f"{sum(is_unknown)} of {len(is_unknown)} flagged as unknown")


if __name__ == "__main__":
    main()
