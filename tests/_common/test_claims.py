"""Processes divide work through a folder, and none waits for one that is absent or dead."""

import os
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gpuload._common import claims as claims_module
from gpuload._common import partials
from gpuload._common.claims import Claims

PIECES = [f"piece/{number}" for number in range(40)]


def work_through(folder, done, before=lambda: None):
    own = []
    with Claims(folder) as claims:
        for name in claims.share(PIECES, done.__contains__):
            before()
            own.append(name)
            done.add(name)
            claims.release(name)
    assert done == set(PIECES)
    return own


def leave_claim(folder, name, process):
    path = Claims(folder)._path_of(name)
    folder.mkdir(exist_ok=True)
    path.write_text(f"{process} 0123 7")
    return path


def test_each_piece_is_done_once_and_nothing_is_left(tmp_path):
    done, together = set(), threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        runs = [
            pool.submit(work_through, tmp_path / "claims", done, lambda: together.wait(60))
            for _ in range(4)
        ]
    shares = [run.result() for run in runs]
    assert [len(share) for share in shares] == [10] * 4
    assert not any(tmp_path.iterdir())


def test_a_rank_starts_with_its_own_and_waits_for_no_absent_one(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "4")
    monkeypatch.setenv("RANK", "1")
    own = work_through(tmp_path, set())
    assert own[:10] == PIECES[1::4]
    assert sorted(own) == sorted(PIECES)


def test_a_piece_that_is_released_undone_goes_to_another(tmp_path):
    with Claims(tmp_path) as first, Claims(tmp_path) as second:
        pieces = first.share(["a"], lambda _: False)
        assert next(pieces) == "a"
        assert not second.take("a")
        first.release("a")
        assert not list(pieces)
        assert second.take("a")


@pytest.mark.skipif(not partials._this_machine(), reason="The system does not name its machine.")
@pytest.mark.parametrize("is_reaped", [True, False])
def test_a_killed_process_on_this_machine_is_not_waited_for(tmp_path, monkeypatch, is_reaped):
    monkeypatch.setattr(claims_module, "_SILENCE_S", 3600)
    folder = tmp_path / "claims"
    with subprocess.Popen(["sleep", "60"]) as holder, Claims(folder) as claims:
        for name in ("a", "one that it had finished"):
            leave_claim(folder, name, f"{partials._this_machine()}-{holder.pid}")
        assert not claims.take("a")
        holder.kill()
        if is_reaped:
            holder.wait()
        assert list(claims.share(["a"], lambda _: False)) == ["a"]
    assert not folder.exists()


@pytest.mark.parametrize("process", ["0123456789abcdef-1", ""])
def test_only_silence_ends_another_machines_claim(tmp_path, monkeypatch, process):
    now = [0.0]
    monkeypatch.setattr(claims_module.time, "monotonic", lambda: now[0])
    path = leave_claim(tmp_path, "a", process)
    os.utime(path, (0, 0))  # Its machine's clock is decades behind.
    claims = Claims(tmp_path)
    for beat in range(5):
        path.write_text(f"{process} 0123 {beat}")
        assert not claims.take("a")
        now[0] += 20
        assert not claims.take("a")
    now[0] += 20
    assert claims.take("a")


def test_a_holder_shows_that_it_lives_and_spares_its_successors_claim(tmp_path, monkeypatch):
    monkeypatch.setattr(claims_module, "_BEAT_S", 0.01)
    with Claims(tmp_path) as claims:
        assert claims.take("a")
        (path,) = tmp_path.iterdir()
        said = set()
        while len(said) < 3:
            said.add(path.read_bytes())
            time.sleep(0.01)
        path.unlink()
        leave_claim(tmp_path, "a", "0123456789abcdef-1")
    assert path.read_text() == "0123456789abcdef-1 0123 7"


def test_turns_keep_each_other_out(tmp_path):
    inside, most = [], []

    def enter(_):
        with Claims(tmp_path / "claims") as claims, claims.turn("names"):
            inside.append(None)
            time.sleep(0.01)
            most.append(len(inside))
            inside.pop()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(enter, range(8)))
    assert most == [1] * 8


@pytest.mark.parametrize("folder", ["file", "file/claims", "broken link"])
def test_without_a_folder_to_write_in_everything_is_done_here(tmp_path, folder):
    (tmp_path / "file").touch()
    (tmp_path / "broken link").symlink_to("nowhere")
    assert work_through(tmp_path / folder, set()) == PIECES
