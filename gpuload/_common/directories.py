"""Where gpuload keeps what it has learnt about files."""

import os
from pathlib import Path

import platformdirs


def index_directory() -> Path:
    """Return a local folder. The variable may also name a URL, which is only read."""
    named = named_index_directory()
    return Path(named) if named and "://" not in named else users_index_directory()


def named_index_directory() -> str | None:
    return os.environ.get("GPULOAD_INDEX_DIR")


def users_index_directory() -> Path:
    return platformdirs.user_cache_path("gpuload", False) / "indexes"
