"""What an installed wheel holds. With an editable install, these are skipped."""

import subprocess
import sys
from importlib.metadata import distribution

import pytest
from helpers.paths import ROOT

import gpuload

pytestmark = pytest.mark.needs("wheel")


def test_it_holds_the_source_as_it_is_now_and_nothing_else():
    installed = {
        file.as_posix(): file.read_binary()
        for file in distribution("gpuload").files
        if file.hash and file.parts[0] != ".." and not file.parts[0].endswith(".dist-info")
    }
    paths = [*ROOT.glob("gpuload/**/*.py"), ROOT / "gpuload" / "py.typed"]
    source = {path.relative_to(ROOT).as_posix(): path.read_bytes() for path in paths}
    differing = sorted({name for name, _ in installed.items() ^ source.items()})
    assert differing == [], "If you have edited the source, install it again, or with -e."


def test_it_holds_the_licence():
    package = distribution("gpuload")
    assert package.metadata["License-Expression"] == "MIT"
    assert package.read_text("licenses/LICENSE") == (ROOT / "LICENSE").read_text()


def test_the_programs_that_tests_start_import_it_too():
    code = "import importlib.util; print(importlib.util.find_spec('gpuload').origin)"
    origin = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60)
    assert origin.strip() == gpuload.__file__
