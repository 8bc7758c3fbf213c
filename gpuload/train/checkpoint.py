"""Reading and writing checkpoints. docs/commands.md describes format 1."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from gpuload._common import checks
from gpuload._common.atomic import write_atomically
from gpuload.cli.flags import flag

FORMAT_VERSION = 1

_PARTS = {"model_options", "model", "classes", "loader_options", "history", "resume"}
_OF_THE_DATA = {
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
    try:
        with zipfile.ZipFile(path) as archive:  # Torch does not look at the checksums.
            saved = None if archive.testzip() else torch.load(path, weights_only=True)
    except (EOFError, RuntimeError, UnpicklingError, ValueError, zipfile.BadZipFile):
        saved = None
    version = saved.get("format_version") if isinstance(saved, dict) else None
    checks.not_newer(path, version, FORMAT_VERSION)
    if saved is None or version != FORMAT_VERSION or not saved.keys() >= _PARTS:
        raise ValueError(
            f"{path} is damaged, or is not from gpuload train. Give another --output, or remove it."
        )
    return dict(saved)


def require_same_run(path: Path, saved: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Compare a checkpoint's ``options``, ``processes`` and ``data`` with this run's."""
    differences = [
        f"{flag(name)} was {_shown(value)} and is {_shown(now['options'].get(name))}"
        for name, value in saved["options"].items()
        if value != now["options"].get(name)
    ]
    if saved["processes"] != now["processes"]:
        differences.append(f"the processes were {saved['processes']} and are {now['processes']}")
    if not differences:  # Options change the split and the frames, which would only confuse.
        changed = (part for part in _OF_THE_DATA if saved["data"][part] != now["data"][part])
        differences = [f"{_OF_THE_DATA[part]} differ" for part in changed][:1]
    if differences:
        raise ValueError(
            f"{path} cannot be resumed: {'; '.join(differences)}. "
            "Put that back, or start a new run with another --output."
        )


def _shown(value: Any) -> str:
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    if value is None or isinstance(value, bool):
        return "set" if value else "not set"
    return str(value)
