"""Showing a user's value or text, whatever its size and whatever it holds."""

import re
import reprlib

_MOST_LETTERS = 200
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
"""What a terminal obeys, what reorders a line, and a file name's bytes that are not text."""
_SECRETS = re.compile(r"""(?<=://)[^/\s]*@|\?[^\s'"]*[^\s'".,:)]""")


class _Brief(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlevel, self.maxstring, self.maxother = 3, _MOST_LETTERS, _MOST_LETTERS
        self.maxlist = self.maxtuple = self.maxdict = self.maxset = 12

    def repr_str(self, value: str, level: int) -> str:
        return super().repr_str(without_secrets(value), level)

    def repr_instance(self, value: object, level: int) -> str:
        if hasattr(value, "storage_options"):  # It is a URL, of ours or a UPath.
            return without_secrets(repr(value))
        return super().repr_instance(value, level)

    def repr_bytes(self, value: bytes | bytearray, level: int) -> str:
        return repr(value) if len(value) <= 24 else f"{value[:24]!r}... ({len(value):,} bytes)"

    repr_bytearray = repr_bytes

    def repr_int(self, value: int, level: int) -> str:
        bits = value.bit_length()  # Python refuses to spell a very long one.
        return repr(value) if bits <= 128 else f"an integer of {bits:,} bits"


def brief(value: object) -> str:
    """Return ``repr(value)``, shortened if it would drown the message that it is for."""
    return shortened(_Brief().repr(value), _MOST_LETTERS)


def without_secrets(text: str) -> str:
    """Remove the passwords and queries from text that holds a URL."""
    before, mark, rest = text.partition("://")
    return before + _SECRETS.sub("", mark + rest)


def shortened(text: str, most_letters: int) -> str:
    return text if len(text) <= most_letters else f"{text[:most_letters]}..."


def printable(text: str) -> str:
    """Spell each control character, a new line included, as Python does: ``\\x1b``, ``\\n``."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)
