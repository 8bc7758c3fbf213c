"""Writing predictions as JSON or CSV. docs/reference/commands.md describes format 1."""

import csv
import json
import re
from pathlib import Path
from typing import Any, TextIO

from gpuload._common.atomic import replacing
from gpuload.clips.clip import meta_of
from gpuload.predict.records import plain, records
from gpuload.predict.running import Predictions
from gpuload.train.scoring import Scores

FORMAT_VERSION = 1
SUFFIXES = (".csv", ".json")

_SPAN = ("index", "path", "start_s", "end_s")
_RUN = re.compile(r"[=+\-@\uff1d\uff0b\uff0d\uff20#'\s]")
"""What starts a formula, at either width, or an error; what may hide those; and our own mark."""
_MONTH = (
    "january|february|march|april|may|june|july|august|september|october|november|december"
    "|jan|feb|mar|apr|jun|jul|aug|sept|sep|oct|nov|dec"
)
_WEEKDAY = "(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tue|wed|thu|fri|sat|sun"
_CONVERTED = re.compile(
    rf"(?:true|false)\s*|(?=.*\d)(?:[\W\d]|{_MONTH}|{_WEEKDAY}|[ap]m|(?<=\d)[etz]|(?<=[. ])e)++",
    re.IGNORECASE,
)
"""What a spreadsheet may take for a truth value, a number, a date or a time."""
_UNHARMED = re.compile(r"0|[1-9][0-9]{0,10}")
"""A spreadsheet shows and saves such a number just as it is written."""


def write(path: Path, predictions: Predictions, scores: Scores, top: int) -> None:
    is_csv = path.suffix.lower() == ".csv"
    # Excel needs the mark of utf-8-sig. A file's name may hold bytes that are not text.
    encoding = "utf-8-sig" if is_csv else "utf-8"
    with (
        replacing(path) as partial,
        partial.open("w", encoding=encoding, errors="backslashreplace", newline="") as file,
    ):
        if is_csv:
            _write_csv(file, predictions, top)
        else:
            _write_json(file, predictions, scores, top)


def _write_json(file: TextIO, predictions: Predictions, scores: Scores, top: int) -> None:
    """Each clip has a line, and is written alone, so that the whole is never in memory."""
    head = json.dumps({"format_version": FORMAT_VERSION, "scores": scores}, ensure_ascii=False)
    file.write(f'{head[:-1]}, "clips": [')
    for number, record in enumerate(records(predictions, top)):
        file.write((",\n" if number else "\n") + json.dumps(record, ensure_ascii=False))
    file.write("\n]}\n")


def _write_csv(file: TextIO, predictions: Predictions, top: int) -> None:
    own = []
    for head, ranking in predictions.rankings.items():
        if predictions.clips[0].label is not None:
            own += [f"true_{head.title}", f"true_{head.title}_id"]
        for rank in range(1, min(top, ranking.ids.shape[1]) + 1):
            own += [f"{head.title}_{rank}{end}" for end in ("", "_id", "_probability")]
    keys = plain(dict.fromkeys(key for clip in predictions.clips for key in meta_of(clip) or ()))
    header = [*_SPAN, *_unique(list(keys), {*_SPAN, *own, "error"}), *own, "error"]
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_cell, header))
    for record in records(predictions, top):
        cells = [*(record[name] for name in _SPAN), *map(record["meta"].get, keys)]
        for head in predictions.rankings:
            if (truth := record["truth"].get(head.title)) is not None:
                names, ids = ([each[key] for each in truth] for key in ("name", "id"))
                cells += [names, ids] if head.is_multi_label else [*names, *ids] or [None, None]
            for guess in record["predictions"].get(head.title, ()):
                cells += [guess["name"], guess["id"], guess["probability"]]
            if record["error"]:
                cells += [None] * 3 * min(top, predictions.rankings[head].ids.shape[1])
        writer.writerow(map(_cell, [*cells, record["error"]]))


def _unique(keys: list[str], taken: set[str]) -> list[str]:
    """Give ``meta.`` to the start of each key that is the name of another column."""
    names = []
    for key in keys:
        name = key
        while name in taken or (name != key and name in keys):
            name = f"meta.{name}"
        taken.add(name)
        names.append(name)
    return names


def _cell(value: Any) -> Any:
    """Put an apostrophe before any text that a spreadsheet would run or convert."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str) or _UNHARMED.fullmatch(value):
        return value
    return f"'{value}" if _RUN.match(value) or _CONVERTED.fullmatch(value) else value
