"""Conversion of dataclasses to JSON objects whose keys do not depend on attribute names."""

from typing import Any, ClassVar


def parse_keys(table: str) -> dict[str, str]:
    """Return the key of each attribute. Entries of table are `KEY`, or `KEY:ATTRIBUTE` if the two differ."""
    return {entry.split(":")[-1]: entry.split(":")[0] for entry in table.split()}


class Serializable:
    __slots__ = ()
    KEYS: ClassVar[dict[str, str]]
    """From `parse_keys`, in output order. Keys are public: rename an attribute by adding `:ATTRIBUTE`."""

    def to_dict(self) -> dict[str, Any]:
        return {key: _serialize_value(getattr(self, attribute)) for attribute, key in self.KEYS.items()}

    @classmethod
    def map_to_attributes(cls, data: dict[str, Any]) -> dict[str, Any]:
        return {attribute: data[key] for attribute, key in cls.KEYS.items() if key in data}


def _serialize_value(value: object) -> object:
    if isinstance(value, list | tuple):
        return list(map(_serialize_value, value))
    return value.to_dict() if isinstance(value, Serializable) else value
