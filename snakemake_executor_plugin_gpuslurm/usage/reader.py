"""Reads and validates usage records."""

import re
from collections.abc import Iterable
from pathlib import Path

from pydantic import TypeAdapter, ValidationError, with_config

from ..errors import UserError
from .records import RECORD_FORMAT_VERSION, USAGE_DIRECTORY, DeviceUsage, Record, Usage

_FORMAT_FIELD = re.compile(rb'\s*\{\s*"format"\s*:\s*(\d{1,9})\s*,')

# Configured here because workers import records.py, and do not need pydantic for it.
for _class in Record, Usage, DeviceUsage:
    with_config(alias_generator=_class.KEYS.__getitem__, allow_inf_nan=False)(_class)


def list_run_files(workdir: Path) -> list[Path]:
    """Return the record files under workdir, oldest first. Raise UserError if there are none."""
    if files := list((workdir / USAGE_DIRECTORY).glob("*.jsonl")):
        return sorted(files, key=lambda file: (file.stat().st_mtime, file.name))
    raise UserError(
        f"There are no records in {workdir / USAGE_DIRECTORY}. "
        "Give the working directory of a run made with `snakemake --executor gpuslurm`."
    )


def read_records(files: Iterable[Path]) -> tuple[list[Record], int]:
    """Return the records in files and the number of invalid lines. Raise UserError for a newer format."""
    adapter = TypeAdapter(Record)
    records: list[Record] = []
    invalid_line_count = 0
    for file in files:
        for line in filter(bytes.strip, file.read_bytes().splitlines()):
            if (version := _FORMAT_FIELD.match(line)) and int(version[1]) > RECORD_FORMAT_VERSION:
                raise UserError(
                    f"{file} is in format {int(version[1])}, "
                    f"and this gpuslurm reads format {RECORD_FORMAT_VERSION}. Upgrade gpuslurm."
                )
            try:
                records.append(adapter.validate_json(line))
            except ValidationError:
                invalid_line_count += 1
    return records, invalid_line_count
