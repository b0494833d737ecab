"""Nodes of another CPU architecture, which cannot run the Python that started Snakemake."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import groupby

from .request import Request


@dataclass(frozen=True)
class ForeignNodes:
    architecture: str = ""
    names: Mapping[str, Collection[str]] = field(default_factory=dict)
    """Node names by partition."""
    mixed_partitions: frozenset[str] = frozenset()
    """The partitions that also have native nodes."""
    gpu_types: frozenset[str] = frozenset()
    features: frozenset[str] = frozenset()
    """Like gpu_types, found on no native node: a rule that names one requests foreign nodes."""

    def format_exclusions(self, request: Request, partitions: Collection[str], types: Collection[str]) -> str:
        """Return the host list of the foreign nodes in partitions, or "" if request selects them."""
        is_requested = (
            not self.gpu_types.isdisjoint(types)
            or not self.features.isdisjoint(re.split(r"[&|,*()\[\]]", request.constraint or ""))
            or (request.partitions and self.mixed_partitions.isdisjoint(partitions))
            or "--nodelist" in dict(request.options)
        )
        names = {name for partition in partitions or self.names for name in self.names.get(partition, ())}
        return "" if is_requested else format_host_list(names)


def format_host_list(names: Iterable[str]) -> str:
    """Return names in Slurm's short form, such as `arm[01-03,07],login`."""
    numbers, entries = defaultdict(list), []
    for name in sorted(names):
        if match := re.fullmatch(r"(.*?)(\d+)", name):
            numbers[match[1], len(match[2])].append(match[2])
        else:
            entries.append(name)
    for (prefix, _), suffixes in numbers.items():
        runs = ([s for _, s in run] for _, run in groupby(enumerate(suffixes), lambda p: int(p[1]) - p[0]))
        ranges = ",".join(f"{run[0]}-{run[-1]}" if run[1:] else run[0] for run in runs)
        entries.append(f"{prefix}[{ranges}]" if suffixes[1:] else prefix + ranges)
    return ",".join(entries)
