"""Keeps the fractional part of GPU resources."""

import re
from typing import Any, Self

from .patches import declare_patch


class RoundedNumber(int):
    """Snakemake's rounded value, with the unrounded one in `exact`."""

    exact: float

    def __reduce__(self) -> tuple[type[int], tuple[int]]:
        return int, (int(self),)  # A script's interpreter may lack this package.

    def __deepcopy__(self, _: object) -> Self:
        return self


@declare_patch(
    "snakemake.resources:Resource.__init__(self, name, value, ...)", "snakemake.resources:Resource._value"
)
def keep_exact_values(init: Any, resource: Any, name: str, value: Any, *args: Any, **kwargs: Any) -> None:
    """Snakemake rounds resources to integers, so gpus=0.25 would become a CPU job."""
    init(resource, name, value, *args, **kwargs)
    if isinstance(value, float) and not value.is_integer() and re.search("gpu|vram", name, re.IGNORECASE):
        resource._value = RoundedNumber(resource._value)
        resource._value.exact = value
