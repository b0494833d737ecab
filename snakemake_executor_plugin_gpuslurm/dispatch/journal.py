"""Stores each event as a line of JSON. `python -m` on this module replays a journal, for bug reports."""

import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from . import events
from .commands import Command
from .invariants import validate_state
from .machine import handle_event
from .state import DispatchState

_get_adapter = cache(TypeAdapter)


def format_header(state: DispatchState) -> str:
    return (
        json.dumps(
            {
                "run": state.run,
                "query_interval": state.query_interval,
                "max_gpus": state.max_gpus,
                "now": state.now,
            }
        )
        + "\n"
    )


def format_event(event: events.Event, now: float) -> str:
    return json.dumps([now, type(event).__name__, event], default=_convert_value) + "\n"


def _convert_value(value: Any) -> object:
    if is_dataclass(value):  # pydantic would reject the surrogates of a file name that is not UTF-8.
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return to_jsonable_python(value)


def replay_journal(lines: Iterable[str]) -> Iterator[tuple[float, events.Event, list[Command]]]:
    """Yield each event with its time and its commands. Raises what the recorded run raised."""
    records = map(json.loads, lines)
    state = DispatchState(**next(records))
    for now, name, data in records:
        event = _get_adapter(getattr(events, name)).validate_python(data)
        commands = handle_event(state, event, now)
        yield now, event, commands
        validate_state(state)


if __name__ == "__main__":
    for now, event, commands in replay_journal(Path(sys.argv[1]).read_text().splitlines()):
        print(f"{now:.3f} {event}", *commands, sep="\n    ")
