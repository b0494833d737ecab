"""Terminal output. Text is never parsed as Rich markup, and control characters are replaced."""

import json
import re
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PIPE_WIDTH = 10_000


def to_text(value: object, style: str = "") -> Text:
    return Text(_CONTROL_CHARACTER.sub("?", "" if value is None else str(value)), style)


def print_text(text: object = "", style: str = "") -> None:
    """Print text without inserting line breaks, so that it can be copied."""
    Console().print(to_text(text, style), soft_wrap=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[str] = ()) -> None:
    """Print rows, right-aligning the headers in right. A cell is any value, or a styled `Text`."""
    table = Table(box=None, show_header=any(headers), pad_edge=False, header_style="bold")
    for header in headers:
        table.add_column(to_text(header), justify="right" if header in right else "left", overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else to_text(cell) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2))
