"""Watching which files are indexed, and how much of the store is read."""

import shutil

import pytest

from gpuload import VideoLoader
from gpuload.index import making
from gpuload.index.build import build_index
from gpuload.index.packs.pack import Pack
from helpers.videos import numbers


@pytest.fixture
def builds(monkeypatch):
    """The files that have been indexed, as opposed to looked up."""
    paths = []

    def counted(path, *arguments):
        if path.stem != "trial":  # With a GPU, DALI is tried on clips of the loader's own.
            paths.append(path)
        return build_index(path, *arguments)

    monkeypatch.setattr(making, "build_index", counted)
    return paths


@pytest.fixture
def record_reads(monkeypatch):
    """The size of each read of an index from a pack."""
    counts, read = [], Pack.read

    def counted(pack, row, position, count):
        counts.append(count)
        return read(pack, row, position, count)

    monkeypatch.setattr(Pack, "read", counted)
    return counts


def copies(video, folder, count):
    folder.mkdir(parents=True, exist_ok=True)
    return [shutil.copy(video, folder / f"{number}{video.suffix}") for number in range(count)]


def loader_of(clips, index_dir, **options):
    return VideoLoader(clips, index_dir=index_dir, backend="pyav", device="cpu", **options)


def middles(clips, index_dir, **options):
    """The number that each clip's middle frame shows."""
    loader = loader_of(clips, index_dir, num_frames=1, **options)
    return [row[0] for batch in loader for row in numbers(batch)]
