"""A log's files, read without the product's reader."""

import json


def records(folder):
    lines = (line for path in folder.glob("*.jsonl") for line in path.read_bytes().splitlines())
    return sorted(map(json.loads, lines), key=lambda record: record["time"])


def marked(log, mask):
    """Each case's features in that mask."""
    return [
        [f for f, own in zip(log.features, row, strict=True) if own] for row in getattr(log, mask)
    ]
