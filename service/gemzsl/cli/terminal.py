"""Line wrapping for terminal output."""

import shutil
import sys
import textwrap


def wrap_to_terminal(line: str) -> str:
    """Wrap `line` to the terminal width. Return it unchanged if stdout is not a terminal."""
    if not sys.stdout.isatty():
        return line
    width = shutil.get_terminal_size().columns
    return textwrap.fill(line, width, subsequent_indent="    ", break_on_hyphens=False)
