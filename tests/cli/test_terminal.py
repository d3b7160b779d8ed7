"""Interactive commands and human-readable output, some of them on a pseudoterminal."""

import os
import re
import subprocess
from contextlib import suppress

import pytest

from tests.fixtures import toy
from tests.fixtures.support import build_command

pty = pytest.importorskip("pty")


@pytest.fixture
def run_in_terminal(environment):
    """A function that runs `gemzsl` on a pseudoterminal and returns its output as plain text."""

    def run_command(*arguments, input_text=""):
        master_fd, slave_fd = pty.openpty()
        variables = os.environ | environment | {"TERM": "xterm", "COLUMNS": "100"}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave_fd)
        with subprocess.Popen(build_command(*arguments), env=variables, **streams):
            os.close(slave_fd)
            os.write(master_fd, input_text.encode())
            output = b""
            with suppress(OSError):  # On Linux, reading a closed pseudoterminal raises EIO.
                while chunk := os.read(master_fd, 4096):
                    output += chunk
        os.close(master_fd)
        return re.sub(r"\x1b\[[\d;?]*\w|\r", "", output.decode())

    return run_command


def test_classify_prints_a_table_or_a_progress_bar(run_in_terminal, tmp_path):
    (image_directory := tmp_path / "photos").mkdir()
    toy.draw_bird(toy.SEEN[0], 0)[0].save(image_directory / "[red]a.png")
    (image_directory / "b.png").write_text("text")
    output = run_in_terminal("classify", image_directory, "--explain", "--top-k", 3)
    assert "[red]a.png  1 of 2" in output
    assert len(re.findall(r"\w+ \w+ \w+ +[<>]?\d+\.\d% +█* +seen", output)) == 3
    assert re.search(r"(For|Against): \w+ color: \w+", output)
    assert "not a readable image" in output
    assert re.search(
        r"Classifying ━+ 100%",
        run_in_terminal("classify", image_directory, "-o", tmp_path / "r.csv"),
    )


def test_classes_add_prompts_for_traits(run_in_terminal, run_cli):
    output = run_in_terminal("classes", "add", "Tit", input_text="mauve\nblue, Red\n\ndone\n")
    assert "1/3  red, blue, yellow, green" in output
    assert "There is no attribute" in output
    assert "To distinguish it, describe: " in output
    assert run_cli("classes", "show", "tit").stdout == "crown color: red, blue\n"
    assert "add --replace" in run_in_terminal("classes", "add", "TIT")


def test_classes_add_copies_traits_from_a_class_or_an_image(run_cli, tmp_path, image_bytes):
    (image_path := tmp_path / "bird.png").write_bytes(image_bytes)
    run_cli("classes", "add", "Tit", "crown color: blue", "tail color: red")
    run_cli("classes", "add", "Other", "--like", "tit", "crown color: green")
    assert run_cli("classes", "show", "Other").stdout == "crown color: green\ntail color: red\n"
    dry_run_output = run_cli("classes", "add", "Mystery", "--photo", image_path, "--dry-run").stdout
    assert re.search(
        r"crown color: .*breast color: .*Dry run.*Most similar", dry_run_output, re.DOTALL
    )
    assert run_cli("classes", "list", "--registered", "t").stdout.split()[1::2] == ["Other", "Tit"]
    assert run_cli("classes", "examples", "Tit", image_path).stdout == "Example images of Tit: 1\n"


def test_every_attribute_kind_is_listed_and_accepted(run_cli, mixed_model):
    def get_stdout(*arguments):
        return run_cli(*arguments, "--model", mixed_model).stdout

    listing = get_stdout("attributes")
    for line in ("length mm: a number (seen", "threaded: yes, no", "rust: a share from 0% to 100%"):
        assert line in listing
    traits = ["material: steel", "length mm: 120.5", "threaded: no", "rust: 5%"]
    get_stdout("classes", "add", "Bolt", *traits)
    assert get_stdout("classes", "show", "Bolt").splitlines() == traits
