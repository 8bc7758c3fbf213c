"""What has been released stays as it is."""

import re

import pytest
from helpers import surface
from helpers.paths import ROOT

import gpuload


@pytest.fixture(scope="module")
def current():
    return surface.current()


def test_nothing_released_has_changed_or_gone(current):
    if lost := sorted(surface.stored() - current):
        pytest.fail("\n".join(["These have changed or gone:", *lost, surface.PROMISE]), False)


def test_everything_public_is_listed(current):
    if new := sorted(current - surface.stored()):
        pytest.fail("\n".join(["These are public, but not listed:", *new, surface.PROMISE]), False)


def test_the_reference_has_every_exported_name():
    pages = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/reference/*.md"))
    exported = {f"{m.__name__}.{name}" for m in (gpuload, gpuload.nn) for name in m.__all__}
    assert set(re.findall(r"^::: (\S+)", pages, re.MULTILINE)) == exported - {"gpuload.nn"}
