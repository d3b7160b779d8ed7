"""The `gemzsl lists` commands."""

from typing import Annotated

from typer import Argument

from gemzsl.cli.options import (
    DEFAULT_MODEL,
    DEFAULT_STATE,
    ModelOption,
    StateOption,
    create_command_group,
    load_cpu_recognizer,
)

app = create_command_group(
    """Manage named class lists for classify --list.

    Example: gemzsl lists set europe "Great Tit" "House Sparrow"
    """
)


@app.command("set")
def set_list(
    name: Annotated[str, Argument(description="List name.")],
    classes: Annotated[list[str], Argument(description="Names of seen or registered classes.")],
    model: ModelOption = DEFAULT_MODEL,
    state: StateOption = DEFAULT_STATE,
) -> None:
    """Create or replace a list.

    Example: gemzsl lists set europe "Great Tit" "House Sparrow"
    """
    with load_cpu_recognizer(model, state) as recognizer:
        class_list, _ = recognizer.lists.put(name, classes)
    print(f"{class_list.name}: {len(class_list.classes)} classes")


@app.command("show")
def show_list(
    name: Annotated[str | None, Argument(description="List name.")] = None,
    model: ModelOption = DEFAULT_MODEL,
    state: StateOption = DEFAULT_STATE,
) -> None:
    """Print a list's classes, or the names of all lists.

    Example: gemzsl lists show europe
    """
    with load_cpu_recognizer(model, state) as recognizer:
        lists = recognizer.lists
        for line in lists.names() if name is None else lists.get(name).classes:
            print(line)


@app.command("remove")
def remove_list(
    name: str, model: ModelOption = DEFAULT_MODEL, state: StateOption = DEFAULT_STATE
) -> None:
    """Remove a list, but not its classes.

    Example: gemzsl lists remove europe
    """
    with load_cpu_recognizer(model, state) as recognizer:
        recognizer.lists.remove(name)
    print(f"{name}: removed")
