"""The commands, options, files and headings that the docs and `--help` refer to exist."""

import re
import subprocess
import sys

import pytest
import typer

from gemzsl.cli.main import app
from tests.docs.markdown import PAGES, ROOT, extract_commands, read_code_blocks, read_prose

ROOT_COMMAND = typer.main.get_command(app)

parametrize_pages = pytest.mark.parametrize(
    "page", PAGES, ids=lambda page: str(page.relative_to(ROOT))
)


def resolve_command(argv):
    """Return the subcommand that `argv` starts with, and the remaining arguments."""
    command = ROOT_COMMAND
    while hasattr(command, "commands") and argv and re.fullmatch(r"[a-z]+", argv[0]):
        command, argv = command.commands[argv[0]], argv[1:]
    return command, argv


def parse_command(argv):
    """Raise for an unknown command or option, a missing value or an extra argument."""
    command, arguments = resolve_command(argv)
    _, extra_arguments, _ = command.make_parser(typer.Context(command)).parse_args(arguments)
    assert extra_arguments == [], argv


def iter_command_paths(command=ROOT_COMMAND, argv=()):
    yield argv
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from iter_command_paths(subcommand, (*argv, name))


@parametrize_pages
def test_commands_and_options_exist(page):
    for language, code, _ in read_code_blocks(page):
        if language == "python":
            compile(code, page.name, "exec")
        else:
            for argv in extract_commands(code):
                parse_command(argv)
    for span in re.findall(r"`gemzsl ([^`]+)`", read_prose(page)):
        command, _ = resolve_command(span.split())
        options = {"--help", *(name for parameter in command.params for name in parameter.opts)}
        assert set(re.findall(r"--[a-z-]+", span)) <= options, span


@parametrize_pages
def test_link_targets_exist(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", read_prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", read_prose(target), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in anchors, f"{path}#{anchor}"


@pytest.mark.parametrize("argv", list(iter_command_paths()), ids=" ".join)
def test_help_has_a_valid_example(argv):
    examples = list(extract_commands(resolve_command(list(argv))[0].help.partition("Example")[2]))
    assert any(tuple(example[: len(argv)]) == argv for example in examples)
    for example in examples:
        parse_command(example)


def test_help_imports_no_slow_library():
    program = (
        "import sys; from gemzsl.cli.main import app;"
        "app(['classify', '--help'], standalone_mode=False);"
        "print({'numpy', 'PIL', 'onnxruntime', 'sqlalchemy', 'fastapi'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "  gemzsl classify photos/ --output results.csv\n" in output
    assert output.endswith("set()\n")
