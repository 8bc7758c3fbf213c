"""Ranks and machines that see one folder share the building, and all end with the same set."""

import json
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from helpers.processes import in_processes
from helpers.proxies import firsts
from helpers.videos import numbers, remux, ruin
from programs import caching

from gpuload import ClipSet, VideoLoader
from gpuload._common import claims, workers
from gpuload._common.claims import Claims
from gpuload.proxy import building, cores, journals
from gpuload.proxy.catalogue import Catalogue
from gpuload.proxy.journals import Journals

NAMES = [f"{number}.mp4" for number in range(6)]
SMALL = {"short_side": 72, "fps": 2}


@pytest.fixture
def clips(barcodes, tmp_path):
    (tmp_path / "videos").mkdir()
    for number, name in enumerate(NAMES):
        shutil.copy(barcodes(first=100 * (number % 3), frames=20), tmp_path / "videos" / name)
    return ClipSet.from_folder(tmp_path / "videos")


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def assert_complete(cached, cache):
    assert firsts(cached) == [0, 100, 200] * 2
    files = {path.name for path in cache.rglob("*") if path.is_file()}
    assert files == {*NAMES, "proxies.jsonl", "clips.json"}


@pytest.mark.slow
def test_each_proxy_is_made_by_one_rank_and_every_rank_gets_them_all(clips, cache):
    ranks = in_processes(caching.as_rank, *((rank, 3, clips, cache) for rank in range(3)))
    sets, shares, warned = zip(*ranks, strict=True)
    assert all(shares)
    assert sorted(name for share in shares for name in share) == NAMES
    assert sets[0] == sets[1] == sets[2] == ClipSet.from_file(cache / "clips.json")
    assert not any(warned)
    assert_complete(sets[0], cache)


@pytest.mark.slow
def test_machines_with_their_own_folders_each_make_every_proxy(clips, tmp_path):
    caches = [tmp_path / "first", tmp_path / "second"]
    ranks = in_processes(caching.as_rank, *((n, 2, clips, caches[n]) for n in range(2)))
    for (cached, share, _), cache in zip(ranks, caches, strict=True):
        assert sorted(share) == NAMES
        assert_complete(cached, cache)


@pytest.mark.slow
@pytest.mark.parametrize("call", [caching.as_rank, caching.skipping])
def test_a_failure_on_one_rank_holds_for_all_its_job_and_no_other(clips, cache, barcodes, call):
    remux(barcodes("vp9", frames=60), cache.parent / "videos" / "ruined.mp4", ruin)
    clips += ClipSet([cache.parent / "videos" / name for name in ("ruined.mp4", "absent.mp4")])
    first, late = in_processes(
        call, (0, 2, clips, cache, "forbidden"), (1, 2, clips, cache, "late")
    )
    assert late == (first[0], [], first[2])
    said = str(first[2] or first[0])
    assert all(words in said for words in ("Permission denied", "ruined.mp4", "absent.mp4"))
    ((cached, share, _),) = in_processes(caching.skipping, (1, 2, clips, cache, "late"))
    assert (len(cached), share) == (6, ["1.mp4"])


def test_a_ranks_next_call_tries_a_source_again(clips, cache, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    away = clips[0].path.rename(cache.parent / "away")
    with pytest.warns(UserWarning, match="no such file"):
        assert len(clips.cache(cache, on_error="skip", manifest="first.json", **SMALL)) == 5
    away.rename(clips[0].path)
    (cache / "first.json").unlink()
    assert_complete(clips.cache(cache, **SMALL), cache)


@pytest.mark.slow
def test_what_a_killed_rank_finished_is_kept(clips, cache, made, monkeypatch):
    with pytest.raises(EOFError):
        in_processes(caching.as_rank, (0, 1, clips, cache, signal.SIGKILL))
    assert all(any((cache / left).iterdir()) for left in (".partial", ".building/claims"))
    monkeypatch.setattr(
        claims, "_SILENCE_S", 3600
    )  # It is on this machine, and is seen to be gone.
    assert_complete(clips.cache(cache, **SMALL), cache)
    assert len(made) == 4


@pytest.mark.slow
def test_ctrl_c_keeps_what_is_finished(clips, cache, made):
    ((outcome, share, _),) = in_processes(caching.interrupted, (0, 1, clips, cache))
    assert outcome == "KeyboardInterrupt()"
    assert_complete(clips.cache(cache, **SMALL), cache)
    assert sorted(share + [path.name for path in made]) == NAMES


def test_the_claim_of_a_machine_that_has_died_is_taken_over(clips, cache, monkeypatch):
    monkeypatch.setattr(claims, "_SILENCE_S", 0.05)
    (folder := cache / ".building" / "claims").mkdir(parents=True)
    for piece in ("writing the catalogue", str(clips[0].path)):
        Claims(folder)._path_of(piece).write_text("0123456789abcdef-1 0123 7")
    assert_complete(clips.cache(cache, **SMALL), cache)


def test_a_process_that_was_taken_for_dead_goes_on_unharmed(clips, cache, monkeypatch):
    transcode = building.transcode

    def sleeps_through_another_run(*arguments):
        monkeypatch.setattr(building, "transcode", transcode)
        transcode(*arguments)
        shutil.rmtree(cache / ".building" / "claims")
        with ThreadPoolExecutor(1) as other:
            other.submit(clips.cache, cache, **SMALL).result()

    monkeypatch.setattr(building, "transcode", sleeps_through_another_run)
    assert_complete(clips.cache(cache, num_workers=1, **SMALL), cache)


def test_a_replaced_proxy_never_passes_for_the_one_before(clips, cache, monkeypatch):
    """These videos are too small for either size to change them."""
    clips = clips[:1]
    (cached,) = clips.cache(cache, short_side=500)
    before = Catalogue(cache).by_source[str(clips[0].path)]
    with pytest.warns(UserWarning, match="Replacing"):
        (cached,) = clips.cache(cache, short_side=600)
    assert cached.path.stat().st_size == before.proxy_bytes + 8
    assert numbers(*VideoLoader([cached], fps=1, device="cpu")) == [[0, 10]]


@pytest.mark.parametrize(("present", "expected"), [(4, 2), (2, 4), (1, 8)])
def test_the_ranks_that_call_share_the_machines_cores(tmp_path, monkeypatch, present, expected):
    for module in (workers, cores):
        monkeypatch.setattr(module, "usable_cores", lambda: 8)
    monkeypatch.setattr(cores, "_ARRIVAL_S", 0)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    with ExitStack() as stack:
        ranks = []
        for rank in range(present):
            monkeypatch.setenv("LOCAL_RANK", str(rank))
            ranks.append(cores.Cores(stack.enter_context(Claims(tmp_path)), None))
        assert [own.count for own in ranks] == [2] * present
        for own in ranks:
            own.recount()
        assert [own.count for own in ranks] == [expected] * present


def test_a_rank_encodes_on_no_more_than_its_share(clips, cache, monkeypatch):
    for module in (workers, cores):
        monkeypatch.setattr(module, "usable_cores", lambda: 8)
    monkeypatch.setattr(cores, "_ARRIVAL_S", 3600)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    pair, inside, counts, transcode = threading.Barrier(2), [], [], building.transcode

    def counted(*arguments):
        inside.append(None)
        pair.wait(60)
        counts.append(len(inside))
        transcode(*arguments)
        inside.pop()

    monkeypatch.setattr(building, "transcode", counted)
    clips.cache(cache, **SMALL)
    assert max(counts) == 2


def test_each_line_of_a_journal_reaches_every_reader_and_the_catalogue_once(cache):
    first, second, reader = (Journals(cache) for _ in range(3))
    assert reader.read_on() == (True, [])
    first.append(b"a")
    second.append(b"b")
    assert sorted(filter(None, reader.read_on()[1])) == [b"a", b"b"]
    first.merge([b"c"])  # It takes the second's line too, and leaves its journal to it.
    second.append(b"d")
    first.append(b"e")
    is_anew, lines = reader.read_on()
    assert (is_anew, sorted(filter(None, lines))) == (True, [b"a", b"b", b"c", b"d", b"e"])
    second.merge()
    first.merge()
    head, *lines = (cache / "proxies.jsonl").read_bytes().splitlines()
    assert (json.loads(head)["format_version"], sorted(lines)) == (
        1,
        [b"a", b"b", b"c", b"d", b"e"],
    )
    assert not reader.exist()


def test_a_writer_that_is_overtaken_loses_nobodys_lines(cache, monkeypatch):
    def overtaken(*arguments, replacing=journals.replacing):
        monkeypatch.undo()
        Journals(cache).merge([b"quick"])
        return replacing(*arguments)

    monkeypatch.setattr(journals, "replacing", overtaken)
    Journals(cache).merge([b"slow"])
    assert Journals(cache).read_on() == (True, [b"quick", b"slow"])


def test_a_read_only_cache_serves_what_only_a_journal_holds(clips, cache, made, monkeypatch):
    write = Catalogue.write
    monkeypatch.setattr(Catalogue, "write", lambda self, names=(): names and write(self, names))
    cached = clips.cache(cache, **SMALL)
    assert any(Path(cache, ".building", "journals").iterdir())
    made.clear()
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert (clips.cache(cache, **SMALL), made) == (cached, [])
