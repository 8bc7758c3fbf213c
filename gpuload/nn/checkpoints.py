"""Reading what ``gpuload train`` wrote. docs/reference/commands.md describes format 1."""

import os
import zipfile
from pickle import UnpicklingError
from typing import Any

import torch

from gpuload._common import checks

FORMAT_VERSION = 1

_PARTS = {"model_options", "model", "classes", "loader_options", "history", "resume"}


def read_checkpoint(
    path: str | os.PathLike[str], advice: str = "Give the checkpoint.pt of a run."
) -> dict[str, Any]:
    """Return a checkpoint's parts. No code in it is run. ``advice`` ends its errors."""
    try:
        with zipfile.ZipFile(path) as archive:  # Torch does not look at the checksums.
            saved = None if archive.testzip() else torch.load(path, weights_only=True)
    except IsADirectoryError:
        raise ValueError(f"{path} is a folder. {advice}") from None
    except (EOFError, RuntimeError, UnpicklingError, ValueError, zipfile.BadZipFile):
        saved = None
    version = saved.get("format_version") if isinstance(saved, dict) else None
    checks.not_newer(path, version, FORMAT_VERSION)
    if saved is None or version != FORMAT_VERSION or not saved.keys() >= _PARTS:
        raise ValueError(f"{path} is damaged, or is not from gpuload train. {advice}")
    return dict(saved)
