"""Build hook that tells an installer on an unsupported Python version why it is unsupported."""

import sys
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface


class PythonVersionHook(MetadataHookInterface):
    """Stops the build on a Python version that is newer than the one in `.python-version`."""

    def update(self, metadata: dict[str, Any]) -> None:
        required = Path(self.root, ".python-version").read_text().strip()
        actual = sys.version_info[:2]
        if actual > tuple(map(int, required.split("."))):
            sys.exit(
                f"gemzsl requires Python {required}, because ONNX Runtime has no build for "
                f"Python {actual[0]}.{actual[1]}. Run scripts/setup, which finds or downloads "
                f"Python {required}, or install into an environment that "
                f"`python{required} -m venv` or `uv venv --seed --python {required}` created."
            )
