"""Helpers that the registry tests share."""


def get_registered_names(recognizer):
    return [summary.name for summary in recognizer.classes.summaries() if not summary.seen]
