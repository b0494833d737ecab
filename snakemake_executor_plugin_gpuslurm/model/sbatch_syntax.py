"""Parses sbatch syntax in `slurm_extra`, `gres` and a site's `flags`."""

import re
import shlex
from collections.abc import Iterable

from .request import Options

_LONG_NAMES = {
    "A": "account", "a": "array", "b": "begin", "C": "constraint", "c": "cpus-per-task", "D": "chdir",
    "d": "dependency", "e": "error", "G": "gpus", "H": "hold", "J": "job-name", "k": "no-kill",
    "L": "licenses", "M": "clusters", "m": "distribution", "N": "nodes", "n": "ntasks", "O": "overcommit",
    "o": "output", "p": "partition", "q": "qos", "s": "oversubscribe", "t": "time", "W": "wait",
    "w": "nodelist", "x": "exclude", "B": "extra-node-info", "F": "nodefile", "i": "input", "Q": "quiet",
    "S": "core-spec", "v": "verbose",
}  # fmt: skip


def split_options(text: str) -> Options:
    return parse_options(shlex.split(text))


def parse_options(words: Iterable[str]) -> Options:
    """Return the long name and the value (or None) of each option in words. Raise ValueError if invalid."""
    options: list[tuple[str, str | None]] = []
    for word in words:
        if word.startswith("--") and word != "--":
            name, equals, value = word.partition("=")
            options.append((name, value if equals else None))
        elif word.startswith("-") and word[1:2] in _LONG_NAMES:
            options.append((f"--{_LONG_NAMES[word[1]]}", word[2:].removeprefix("=") or None))
        elif options and options[-1][1] is None and not word.startswith("-"):
            options[-1] = (options[-1][0], word)
        else:
            raise ValueError(f"cannot parse {word[:50]!r}; write each option as --name=value")
    return tuple(options)


def split_gres(text: str) -> list[str]:
    """Return the `name[:type][:count]` entries in text. Some profiles write `%` for the colon."""
    normalized = re.sub(r"^--gres[= ]", "", text.strip("'\" ")).replace("%", ":")
    entries = [re.sub("^gres[:/]", "", "".join(entry.split())) for entry in normalized.split(",")]
    if not all(re.fullmatch(r"(\w[\w.:+-]*)?", entry) for entry in entries):
        raise ValueError("write each entry as name:count or name:type:count, such as gpu:a100:2")
    return list(filter(None, entries))


def split_gpus(text: str) -> tuple[str, str]:
    """Return the GRES type (or "") and the count in text, such as `a100:2`, `a100` or `2`."""
    first, _, second = text.replace("%", ":").partition(":")
    if second:
        return first, second
    return ("", first) if re.fullmatch(r"-?\d*", first) else (first, "1")
