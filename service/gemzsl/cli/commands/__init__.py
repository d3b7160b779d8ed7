"""The subcommands. Each imports slow libraries inside its function, so `--help` is fast."""
