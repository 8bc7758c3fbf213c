"""Where gpuload keeps what it has learnt about files."""

import os
from pathlib import Path

import platformdirs


def index_directory() -> Path:
    named = os.environ.get("GPULOAD_INDEX_DIR")
    return Path(named) if named else users_index_directory()


def users_index_directory() -> Path:
    return platformdirs.user_cache_path("gpuload", False) / "indexes"
