"""What a killed write leaves is cleared, and nothing else is."""

import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest

from gpuload import ClipSet
from gpuload._common import partials
from gpuload._common.atomic import write_atomically

WRITER = """
import sys, types
from pathlib import Path

package = sys.modules["gpuload"] = types.ModuleType("gpuload")  # This saves importing torch.
package.__path__ = [sys.argv[1]]
from gpuload._common.atomic import replacing

with replacing(Path(sys.argv[2])) as partial:
    partial.write_text("new")
    print(partial.name, flush=True)
    sys.stdin.read()
"""


def begin_writing(target):
    """Return a process that is in the middle of a write, and its partial file."""
    command = [sys.executable, "-c", WRITER, Path(partials.__file__).parents[1], target]
    writer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    return writer, target.with_name(writer.stdout.readline().strip())


def left(folder, name, days=0):
    (folder / name).write_text("a part")
    os.utime(folder / name, (time.time() - days * 86400,) * 2)
    return name


def from_elsewhere(target):
    return f".{target}.gpuload-{'0' * 16}-1-{uuid.uuid4().hex}.partial"


def from_the_first_release():
    return f".{uuid.uuid4().hex}.partial"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_killed_writers_file_is_cleared_and_a_live_ones_is_not(tmp_path):
    live, growing = begin_writing(tmp_path / "live.json")
    killed, abandoned = begin_writing(tmp_path / "killed.json")
    with live:
        with killed:
            killed.kill()
        os.utime(growing, (1, 1))  # However long it has paused.
        assert abandoned.exists()
        ClipSet(["a.mp4"]).save(tmp_path / "clips.json")
        assert set(os.listdir(tmp_path)) == {growing.name, "clips.json"}
    assert (live.returncode, (tmp_path / "live.json").read_text()) == (0, "new")


def test_a_writer_that_cannot_be_asked_after_gets_a_day(tmp_path):
    kept = {left(tmp_path, name) for name in (from_elsewhere("a"), from_the_first_release())}
    for name in (from_elsewhere("a"), from_the_first_release()):
        left(tmp_path, name, days=2)
    write_atomically(tmp_path / "a", b"")
    assert set(os.listdir(tmp_path)) == kept | {"a"}


def test_the_users_own_files_are_never_cleared(tmp_path):
    names = ("a.partial", ".a.partial", ".cafe.partial", f"{uuid.uuid4().hex}.partial")
    kept = {left(tmp_path, name, days=9) for name in names}
    (link := tmp_path / from_the_first_release()).symlink_to("a.partial")
    write_atomically(tmp_path / "a", b"")
    partials.clear_partials_of(tmp_path / "a")
    partials.clear_scratch(tmp_path, lambda: False)
    assert set(os.listdir(tmp_path)) == kept | {"a", link.name}


def test_the_only_writer_of_a_file_clears_its_partials_at_once(tmp_path):
    left(tmp_path, from_elsewhere("checkpoint.pt"))
    left(tmp_path, from_the_first_release())
    other = left(tmp_path, from_elsewhere("clips.json"))
    partials.clear_partials_of(tmp_path / "checkpoint.pt")
    assert os.listdir(tmp_path) == [other]


def test_a_folder_is_listed_once_however_many_writes_follow(tmp_path, monkeypatch):
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(folder) or scandir(folder))
    for number in range(5):
        write_atomically(tmp_path / str(number), b"", sync=False)
    assert listed == [tmp_path]


def test_the_longest_name_can_be_written(tmp_path):
    write_atomically(target := tmp_path / ("\N{FILM FRAMES}" * 63), b"whole")
    assert target.read_bytes() == b"whole"
