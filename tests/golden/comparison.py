"""Compares a case's result with that of commit 93cb868, in released/results.json."""

import csv
import json
import re

from .cases import RELEASED_DIRECTORY

# Intentional differences from 93cb868. Case name: number of occurrences in its released result.

# CHANGELOG.md, Upgrading: `--ntasks` is sent only if the rule states tasks. These cases state none.
DEFAULT_NTASKS_COUNTS = {
    "explain-init-file": 2,
    "explain-every-key": 1,
    "explain-amd": 2,
    "explain-fallback": 3,
    "explain-gpu-class": 1,
    "explain-live": 2,
    "plan": 6,
    "check-live": 3,
    "check-live-mismatch": 3,
}
# CHANGELOG.md, Upgrading: jobs share an allocation only where that is declared, and only a shared
# allocation has its `--time` padded.
DEFAULT_PADDING_COUNTS = {"explain-init-file": 2, "explain-fallback": 3, "explain-live": 2}
# A shared allocation may last for twice the job's runtime of 1 hour, not 10 minutes more.
REUSE_PADDING_COUNTS = {"explain-reuse": 1}
# 93cb868 read an unknown node count as 1, so it recommended mem_mb from the usage of the first node alone.
UNKNOWN_NODES_COUNTS = {"report-unknown-node-count": 1}

# Each entry: a regular expression for the result as single-line JSON, its replacement, and the counts.
INTENTIONAL_DIFFERENCES = [
    (r'"--ntasks=1", |--ntasks=1 ', "", DEFAULT_NTASKS_COUNTS),
    (r'"padding_minutes": 10\b', '"padding_minutes": 0', DEFAULT_PADDING_COUNTS),
    (r'"padding_minutes": 10\b', '"padding_minutes": 60', REUSE_PADDING_COUNTS),
    (r",120,1,0,", ",120,,0,", UNKNOWN_NODES_COUNTS),  # The CSV columns runtime_minutes, nodes and gpus.
    (r'"mem": 4096, |"mem_mb": 4096, |    mem_mb: 4096\\n', "", {"report-unknown-node-count": 3}),
    (r'"notes": \[\]', '"notes": ["Only the first node of each job was measured."]', UNKNOWN_NODES_COUNTS),
]


def load_expected_result(case_name):
    """Return the released result of `case_name`, with the intentional differences applied."""
    text = json.dumps(json.loads((RELEASED_DIRECTORY / "results.json").read_text())[case_name])
    for pattern, replacement, expected_counts in INTENTIONAL_DIFFERENCES:
        if case_name in expected_counts:
            text, match_count = re.subn(pattern, replacement, text)
            assert match_count == expected_counts[case_name], f"{pattern!r} matches {match_count} times"
    return json.loads(text)


def find_differences(expected, actual, path):
    """Yield a message for each missing key, changed type and changed value. `actual` may have more keys."""
    if type(expected) is not type(actual):
        yield f"{path}: expected {expected!r} ({type(expected).__name__}), got {actual!r}"
    elif isinstance(expected, dict):
        for key, value in expected.items():
            if key not in actual:
                yield f"{path}: key {key!r} is missing"
            elif key == "csv":
                yield from find_csv_differences(value, actual[key], f"{path}.csv")
            else:
                yield from find_differences(value, actual[key], f"{path}.{key}")
    elif isinstance(expected, list) and len(expected) == len(actual):
        for index, items in enumerate(zip(expected, actual, strict=True)):
            yield from find_differences(*items, f"{path}[{index}]")
    elif expected != actual:
        yield f"{path}: expected {expected!r}, got {actual!r}"


def find_csv_differences(expected_lines, actual_lines, path):
    """Released columns must keep their indexes, so new columns are allowed only at the end."""
    expected_rows = list(csv.reader(expected_lines))
    actual_rows = [row[: len(expected_rows[0])] for row in csv.reader(actual_lines)]
    return find_differences(expected_rows, actual_rows, path)


def assert_matches_release(case_name, result):
    differences = list(find_differences(load_expected_result(case_name), result, case_name))
    assert not differences, "\n".join(differences)
