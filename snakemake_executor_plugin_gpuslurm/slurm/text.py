"""Parsers for the output formats that scontrol and sacctmgr share."""

import re


def parse_records(text: str) -> list[dict[str, str]]:
    """Return the `Key=value` pairs of each line of text."""
    return [dict(re.findall(r"(?<!\S)(\w+)=(\S*)", line)) for line in text.splitlines()]


def parse_names(text: str) -> tuple[str, ...]:
    return tuple(name for name in text.split(",") if name not in ("", "(null)", "N/A"))


def parse_number(text: str) -> int | None:
    """Return text as an integer, or None for UNLIMITED and other non-numeric values."""
    return int(text) if text.isdecimal() else None


def parse_minutes(text: str) -> int | None:
    """Return text, which is `[days-]hours:minutes:seconds` or a number, in minutes."""
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d+):\d+", text):
        days, hours, minutes = map(int, clock.groups("0"))
        return (days * 24 + hours) * 60 + minutes
    return parse_number(text)
