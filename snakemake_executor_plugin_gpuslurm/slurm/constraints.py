"""Parses and evaluates `--constraint` expressions."""

import re
from collections.abc import Collection, Iterator

_FEATURE = r"[^&|,()\[\]*\s]+"
_COUNT = r"\*\d+"


def parse_features(constraint: str) -> set[str]:
    return set(re.findall(_FEATURE, re.sub(_COUNT, "", constraint)))


def satisfies_constraint(features: Collection[str], constraint: str) -> bool:
    """Return whether a node with features can be allocated to a job with constraint."""
    if re.search(_COUNT, constraint):
        return any(feature in features for feature in parse_features(constraint))
    return _evaluate_tokens(iter(re.findall(rf"{_FEATURE}|\S", constraint)), features)


def _evaluate_tokens(tokens: Iterator[str], features: Collection[str]) -> bool:
    """Return the value of tokens, evaluated from left to right as in Slurm: `&` binds no tighter than `|`."""
    result, is_or = True, False
    for token in tokens:
        if token in ")]":
            break
        if token in "&,|":
            is_or = token == "|"
        else:
            value = _evaluate_tokens(tokens, features) if token in "([" else token in features
            result = result or value if is_or else result and value
    return result
