"""Parses and formats sizes (MiB), durations (minutes) and versions."""

import math
import re
from fractions import Fraction

GIB = 1024
MAX_UNITLESS_GPUMEM = 512
_MAX_SIZE = 1024 * 1024 * GIB
_MAX_DURATION = 3650 * 1440
_NUMBER = r"(\d{1,12}(?:\.\d{1,6})?)"
_FIELD = r"(\d{1,6})"
_MIB_PER = {"m": 1, "g": GIB, "t": 1024 * GIB}
_MINUTES_PER: dict[str, int | Fraction] = {"w": 10080, "d": 1440, "h": 60, "m": 1, "s": Fraction(1, 60)}
_SPAN = rf"{_NUMBER}\s*(w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"

Version = tuple[int, int]


def parse_size(text: str) -> int:
    """Return the size in text in MiB. All units are binary, as in GPU names and in Slurm."""
    match = re.fullmatch(rf"{_NUMBER}\s*([mgt])(?:i?b|i)?", text.strip().lower())
    if not match:
        raise ValueError("write a size with its unit, such as 40GB or 11000MB")
    if match[2] == "m" and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", match[1]):
        digits = match[1].replace(".", "")
        raise ValueError(f"the dot is ambiguous; write {digits}MB or {match[1].partition('.')[0]}MB")
    size = math.ceil(Fraction(match[1]) * _MIB_PER[match[2]])
    if size > _MAX_SIZE:
        raise ValueError("no machine has that much memory; check the unit")
    return size


def parse_gpumem(text: str) -> int:
    if re.fullmatch(_NUMBER, text := text.strip()):
        if float(text) > MAX_UNITLESS_GPUMEM:
            raise ValueError(f"the unit is missing; write {text}MB if you mean megabytes")
        text += "GB"
    return parse_size(text)


def parse_duration(text: str) -> int:
    """Return text in minutes. It is a number, a span such as `1h30m`, or `[days-]hours:minutes:seconds`."""
    text = text.strip().lower()
    if clock := re.fullmatch(
        rf"{_FIELD}-{_FIELD}(?::{_FIELD})?(?::{_FIELD})?|{_FIELD}:{_FIELD}:{_FIELD}", text
    ):
        parts = zip(clock.groups("0"), "dhmshms", strict=True)
        text = "".join(number + unit for number, unit in parts)
    elif re.fullmatch(_NUMBER, text):
        text += "m"
    if not re.fullmatch(f"(?:{_SPAN})+", text):
        raise ValueError("write a time such as 90m, 2h, 3d or 02:00:00")
    minutes = math.ceil(sum(Fraction(n) * _MINUTES_PER[unit[0]] for n, unit in re.findall(_SPAN, text)))
    if minutes > _MAX_DURATION:
        raise ValueError("that is more than ten years; check the unit")
    return minutes


def parse_version(text: str) -> Version:
    match = re.fullmatch(r"(\d{1,2})(?:\.(\d{1,2}))?(?:\.\d+)*", text.strip())
    if not match:
        raise ValueError('write a version such as "12.8"')
    return int(match[1]), int(match[2] or 0)


def format_size(mib: int) -> str:
    return f"{mib // GIB}GB" if mib % GIB == 0 else f"{mib}MB"


def format_duration(minutes: int) -> str:
    unit = next(unit for unit in "dhm" if minutes % _MINUTES_PER[unit] == 0)
    return f"{minutes // _MINUTES_PER[unit]}{unit}"


def format_version(version: Version) -> str:
    return "{}.{}".format(*version)
