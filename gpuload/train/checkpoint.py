"""Writing checkpoints, and resuming from them. docs/reference/commands.md describes format 1."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from gpuload._common.atomic import write_atomically
from gpuload._common.messages import Message
from gpuload._common.options import differing_options
from gpuload.nn.checkpoints import FORMAT_VERSION, read_checkpoint

_DATA_IN_WORDS = {
    "classes": "the classes",
    "training": "the training clips",
    "validation": "the validation clips",
    "frames": "the videos' lengths, or which of them can be read,",
}


def save(path: Path, parts: dict[str, Any]) -> None:
    """Whatever happens, ``path`` holds a whole checkpoint: the old one or the new."""
    data = io.BytesIO()
    torch.save({"format_version": FORMAT_VERSION} | _on_cpu(parts), data)
    write_atomically(path, data.getvalue())


def _on_cpu(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _on_cpu(item) for key, item in value.items()}
    return value.cpu() if isinstance(value, torch.Tensor) else value


def load(path: Path) -> dict[str, Any]:
    return read_checkpoint(path, "Give another --output, or remove it.")


def require_same_run(path: Path, saved: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Compare a checkpoint's ``options``, ``processes`` and ``data`` with this run's."""
    differences: list[str] = []
    for name, _, _ in differing_options(saved["options"], now["options"]):
        template = "{@" + name + "} was {before} and is {current}"
        before, current = (_as_typed(name, own["options"].get(name)) for own in (saved, now))
        differences.append(Message(template, before=before, current=current))
    if saved["processes"] != now["processes"]:
        differences.append(f"the processes were {saved['processes']} and are {now['processes']}")
    for part, words in _DATA_IN_WORDS.items():
        # Any earlier difference changes the data too, and saying so would only confuse.
        if not differences and saved["data"][part] != now["data"][part]:
            differences.append(f"{words} differ")
    if differences:
        template = (
            "{path} cannot be resumed: {why}. Put that back, or start a new run with another "
            "--output."
        )
        raise ValueError(Message(template, path=path, why=Message.joined("; ", differences)))


def _as_typed(name: str, value: Any) -> str:
    if isinstance(value, tuple):
        return ("-" if name == "short_side" else "x").join(map(str, value))
    if value is None or isinstance(value, bool):
        return "set" if value else "unset"
    return str(value)
