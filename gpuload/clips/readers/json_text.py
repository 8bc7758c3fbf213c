"""Parsing JSON and JSON Lines, with the line on which each record starts."""

import json
import re
from collections import Counter
from typing import Any

from gpuload._common.quoting import brief
from gpuload.clips.limits import MAX_DEPTH
from gpuload.clips.readers.places import Locator, Place
from gpuload.sources.locations import Location

_LOOKS_LIKE_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{"\]])')
_RECORD_START = re.compile(r"[^\s,]")
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep, which no annotation file needs."


def is_json(path: Location, text: str) -> bool:
    has_suffix = path.suffix.lower() in (".json", ".jsonl", ".ndjson")
    return has_suffix or bool(_LOOKS_LIKE_JSON.match(text))


def parse_json(path: Location, text: str) -> list[tuple[Place, Any]]:
    """Return the items of a JSON list, the values of JSON Lines, or else the file's one value.

    Records are decoded one at a time. ``json.loads`` would not tell their lines, and would refuse
    a comma after the last one, and the indented records with no commas that ``jq`` prints.
    """
    decode = json.JSONDecoder(object_pairs_hook=_without_repeats).raw_decode
    is_list, is_closed = text.lstrip().startswith("["), text.rstrip().endswith("]")
    if is_list:  # Without its brackets, a list reads as JSON Lines do.
        text = text[: text.rindex("]")] if is_closed else text
        text = text.replace("[", " ", 1)
    records: list[tuple[Place, Any]] = []
    line, start, end = 1, 0, 0
    with Locator(path) as locator:
        try:
            while found := _RECORD_START.search(text, end):
                new_lines = text.count("\n", start, found.start())
                line, start = line + new_lines, found.start()
                shares_line = records and not new_lines
                locator.place = f"line {line}, entry {len(records) + 1}" if shares_line else line
                value, end = decode(text, start)
                records.append((locator.place, value))
            if is_list and not is_closed:
                message = "Expecting the list to end with the file"
                raise json.JSONDecodeError(message, text, len(text))
        except json.JSONDecodeError as error:
            locator.place = error.lineno
            raise ValueError(f"is not valid JSON ({error.msg}, column {error.colno}).") from None
        except RecursionError:
            raise ValueError(_TOO_DEEP) from None
    if _is_deeper([value for _, value in records], MAX_DEPTH - 1 if is_list else MAX_DEPTH):
        raise Locator(path).error(_TOO_DEEP)
    return records


def parse_items(text: str, levels: int) -> list[Any] | None:
    """Parse values with commas between them, or return ``None`` if anything is wrong."""
    try:
        values: list[Any] = json.loads(f"[{text}]", object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError):
        return None
    return None if _is_deeper(values, levels) else values


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a key that is given twice, of which ``json`` would silently keep the last."""
    found = dict(pairs)
    if len(found) < len(pairs):
        key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise ValueError(f"has the key {brief(key)} twice in one object. Remove or rename one.")
    return found


def _is_deeper(values: list[Any], levels: int) -> bool:
    nested = (dict, list)
    for _ in range(levels):
        groups = (v.values() if type(v) is dict else v for v in values if type(v) in nested)
        values = [item for group in groups for item in group if type(item) in nested]
    return bool(values)
