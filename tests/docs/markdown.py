"""Extracts code blocks and `gemzsl` commands from the documentation pages.

The tests execute a block unless its info string has `no-run` after the language, or its code
matches `_NOT_RUNNABLE`. They parse the `gemzsl` commands of every block.
"""

import re
import shlex
import textwrap
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]

_FENCED_BLOCK = re.compile(r"^( *)```(\w*)(.*)\n((?:.*\n)*?)\1```$", re.MULTILINE)
_NOT_RUNNABLE = re.compile(
    r"\b(docker|kubectl|kustomize|pip|torchrun|scripts/|python -m benchmarks)"
    r"|gemzsl (train|evaluate|calibrate|serve)"
)
_COMMAND = re.compile(r"(?:^|[\s/(])gemzsl +(?=(?!gemzsl )([a-z-].*))", re.MULTILINE)


class CodeBlock(NamedTuple):
    language: str
    code: str
    is_runnable: bool


def read_code_blocks(page):
    """Yield the shell and Python blocks of a page."""
    for _, language, flags, code in _FENCED_BLOCK.findall(page.read_text("utf-8")):
        if language in ("sh", "python"):
            is_runnable = not ("no-run" in flags or _NOT_RUNNABLE.search(code))
            yield CodeBlock(language, textwrap.dedent(code), is_runnable)


def read_prose(page):
    """Return the text of a page without its code blocks."""
    return _FENCED_BLOCK.sub("", page.read_text("utf-8"))


def extract_commands(script):
    """Yield the arguments of each `gemzsl` command in a shell script."""
    code = re.sub(r"(^|\s)#.*", "", script.replace("\\\n", " "))
    for line in _COMMAND.findall(code):
        tokens = shlex.shlex(line, posix=True, punctuation_chars=True)
        tokens.whitespace_split = True
        yield list(takewhile(lambda token: token[:1] not in "|&;<>)", tokens))
