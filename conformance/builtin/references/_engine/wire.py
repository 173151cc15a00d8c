"""Just enough of the protocol buffer wire format for the reference to need no schema."""

from __future__ import annotations

import struct
from typing import Any

#: A message to write: each field's value, by its number.
Fields = dict[int, Any]


def _varint(number: int) -> bytes:
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + _varint(number // 128)


def write(fields: Fields) -> bytes:
    """A list is a repeated field, and a dict a message."""
    written = b""
    for number, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, float):
                written += _varint(number * 8 + 5) + struct.pack("<f", value)
            elif isinstance(value, int):
                written += _varint(number * 8) + _varint(value)
            else:
                payload = write(value) if isinstance(value, dict) else value
                written += _varint(number * 8 + 2) + _varint(len(payload)) + payload
    return written


def _take_varint(data: bytes) -> tuple[int, bytes]:
    length = 1 + [byte < 128 for byte in data].index(True)
    number = sum(byte % 128 << 7 * place for place, byte in enumerate(data[:length]))
    return (number + 2**63) % 2**64 - 2**63, data[length:]


class Message(dict[int, list[Any]]):
    """The values of each field by its number. Raises ValueError for what is no message."""

    def __init__(self, data: object) -> None:
        data = data.encode() if isinstance(data, str) else data
        if not isinstance(data, bytes):
            raise ValueError
        while data:
            key, data = _take_varint(data)
            value: Any
            if key % 8 == 0:
                value, data = _take_varint(data)
            elif key % 8 == 5 and len(data) >= 4:
                (value,), data = struct.unpack("<f", data[:4]), data[4:]
            else:
                length, data = _take_varint(data)
                if key % 8 != 2 or not 0 <= length <= len(data):
                    raise ValueError
                value, data = data[:length], data[length:]
            self.setdefault(key // 8, []).append(value)

    def one(self, number: int, default: Any = 0) -> Any:
        return self.get(number, [default])[-1]

    def message(self, number: int) -> Message:
        return Message(self.one(number, b""))

    def messages(self, number: int) -> list[Message]:
        return [Message(value) for value in self.get(number, [])]

    def integers(self, number: int) -> list[int]:
        """A repeated field, packed or not."""
        found = []
        for value in self.get(number, []):
            while isinstance(value, bytes) and value:
                item, value = _take_varint(value)
                found.append(item)
            found += [value] if isinstance(value, int) else []
        return found
