"""What has been released stays as it is."""

import pytest
from helpers import surface


@pytest.fixture(scope="module")
def current():
    return surface.current()


def test_nothing_released_has_changed_or_gone(current):
    if lost := sorted(surface.stored() - current):
        pytest.fail("\n".join(["These have changed or gone:", *lost, surface.PROMISE]), False)


def test_everything_public_is_listed(current):
    if new := sorted(current - surface.stored()):
        pytest.fail("\n".join(["These are public, but not listed:", *new, surface.PROMISE]), False)
