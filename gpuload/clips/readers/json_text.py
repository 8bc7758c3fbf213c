"""Parsing JSON and JSON Lines, with the line on which each record starts."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from gpuload.clips.limits import MAX_DEPTH
from gpuload.clips.readers.rows import At, Place

_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{"\]])')
_SPACE = re.compile(r"\s*")
_COMMA = re.compile(r"\s*,?\s*")
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep, which no annotation file needs."


def is_json(path: Path, text: str) -> bool:
    return path.suffix.lower() in (".json", ".jsonl", ".ndjson") or bool(_START.match(text))


def parse_json(path: Path, text: str) -> list[tuple[Place, Any]]:
    """The items of a JSON list, the values of JSON Lines, or else the file's one value."""
    decode = json.JSONDecoder(object_pairs_hook=_without_repeats).raw_decode
    records: list[tuple[Place, Any]] = []
    offset = _skip(_SPACE, text, 0)
    if in_list := text.startswith("[", offset):
        offset = _skip(_SPACE, text, offset + 1)
    line, counted = 1, 0
    with At(path) as at:
        try:
            while offset < len(text) and not (in_list and text[offset] == "]"):
                lines = text.count("\n", counted, offset)
                line, counted = line + lines, offset
                shares_line = bool(records) and not lines
                at.place = f"line {line}, entry {len(records) + 1}" if shares_line else line
                value, offset = decode(text, offset)
                records.append((at.place, value))
                offset = _skip(_COMMA, text, offset)
            if in_list and text[offset:].strip() != "]":
                raise json.JSONDecodeError("Expecting the list to end with the file", text, offset)
        except json.JSONDecodeError as error:
            at.place = error.lineno
            raise ValueError(f"is not valid JSON ({error.msg}, column {error.colno}).") from None
        except RecursionError:
            raise ValueError(_TOO_DEEP) from None
        at.place = None
        _check_depth([value for _, value in records], MAX_DEPTH - in_list)
    return records


def _skip(pattern: re.Pattern[str], text: str, offset: int) -> int:
    match = pattern.match(text, offset)
    return match.end() if match else offset


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"has the key {key!r} twice in one object. Remove or rename one.")
    return found


def _check_depth(values: list[Any], levels: int) -> None:
    nested = (dict, list)
    for _ in range(levels):
        groups = (v.values() if type(v) is dict else v for v in values if type(v) in nested)
        values = [item for group in groups for item in group if type(item) in nested]
    if values:
        raise ValueError(_TOO_DEEP)
