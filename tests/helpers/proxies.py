"""Watching a proxy cache. `conftest.py` offers the fixture `made` to every test."""

import pytest

from gpuload import VideoLoader
from gpuload.proxy import building
from helpers.videos import numbers


@pytest.fixture
def made(monkeypatch):
    """The sources that are transcoded."""
    paths, transcode = [], building.transcode

    def noted(source, *arguments):
        paths.append(source.path)
        transcode(source, *arguments)

    monkeypatch.setattr(building, "transcode", noted)
    return paths


def firsts(clips):
    """The number that each clip shows first."""
    return [numbers(batch)[0][0] for batch in VideoLoader(clips, fps=1, device="cpu")]
