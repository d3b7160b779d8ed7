"""The `gemzsl key` command."""

import os
from contextlib import closing

from gemzsl.cli.options import DEFAULT_STATE, StateOption


def print_api_key(state: StateOption = DEFAULT_STATE) -> None:
    """Print the API key of a server on a non-loopback address.

    Example: curl -H "Authorization: Bearer $(gemzsl key)" localhost:8000/model
    """
    from gemzsl.storage.storage import Storage

    with closing(Storage(state)) as storage:
        print(os.environ.get("GEMZSL_API_KEY", "").strip() or storage.get_or_create_api_key())
