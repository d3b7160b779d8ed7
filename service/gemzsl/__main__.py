"""The entry point of `python -m gemzsl`."""

from gemzsl.cli.main import main

main()
