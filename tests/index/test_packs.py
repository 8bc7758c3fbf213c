"""The store stays small, and loses nothing, however it is used."""

import os
import shutil
import threading
from dataclasses import replace

import pytest
from helpers.indexes import copies, loader_of, middles
from helpers.videos import numbers

from gpuload import ClipError
from gpuload.index.build import build_index
from gpuload.index.library import Library
from gpuload.index.packs import tidying
from gpuload.index.packs.rows import Item
from gpuload.index.store import IndexStore
from gpuload.index.summary import Summary
from gpuload.sources.locations import Video


@pytest.fixture
def paths(barcodes, tmp_path):
    return copies(barcodes(frames=5, height=48, width=64), tmp_path / "videos", 24)


def packs(folder):
    return sorted(folder.glob("packs/*"))


def record_damage(path, folder):
    store = IndexStore(folder)
    store.update(replace(store.get(Video(path)), damaged_packets=(0,)))


def require_damage(path, folder):
    with pytest.raises(ClipError, match="found it damaged"):
        middles([path], folder)


def test_many_small_runs_leave_few_packs_and_a_running_loader_follows(paths, tmp_path, builds):
    len(loader_of(paths[:1], tmp_path))
    (first,) = packs(tmp_path)
    running = loader_of(paths[:1], tmp_path, num_frames=1)
    len(running)
    record_damage(paths[1], tmp_path)
    for path in paths[2:]:
        IndexStore(tmp_path).get(Video(path))
    assert len(packs(tmp_path)) <= 8
    assert not first.exists()
    assert [numbers(batch) for batch in running] == [[[2]]]
    assert middles(paths[2:], tmp_path) == [2] * 22
    require_damage(paths[1], tmp_path)
    assert builds == paths


def test_files_that_keep_changing_do_not_grow_the_store(paths, tmp_path):
    sizes = []
    for time_s in range(6):
        for path in paths[:4]:
            os.utime(path, (time_s, time_s))
        len(loader_of(paths[:6], tmp_path))
        sizes.append(sum(pack.stat().st_size for pack in packs(tmp_path)))
    assert max(sizes) < 1.5 * sizes[0]


def test_a_pack_that_is_long_unused_goes_unless_it_records_damage(paths, tmp_path, builds):
    unused, used, damaged, new = paths[:4]
    for path in (unused, used):
        len(loader_of([path], tmp_path))
    record_damage(damaged, tmp_path)
    for pack in packs(tmp_path):
        os.utime(pack, (0, 0))
    for path in (used, new, used, unused):
        len(loader_of([path], tmp_path))
    require_damage(damaged, tmp_path)
    assert builds == [unused, used, damaged, new, unused]


def test_damage_is_seen_through_links_and_outlasts_a_racing_build(paths, tmp_path):
    (link := tmp_path / "link.mp4").symlink_to(paths[0])
    assert middles([link], tmp_path) == [2]
    late = Library(tmp_path)
    (_, row), index = late.shelf.tables.entries(late.shelf.tables.keys[0])[0], build_index(paths[0])
    record_damage(paths[0], tmp_path)
    late.save([Item.of(row.key, index, Summary.of(index), row.changed_ns)], {})
    tidying.tidy(late.shelf)
    require_damage(link, tmp_path)


def test_damage_is_not_forgotten_in_silence(paths, tmp_path, caplog):
    record_damage(paths[0], tmp_path)
    paths[0].chmod(0o600)
    assert middles(paths[:1], tmp_path) == [2]
    assert "no longer knows where it is damaged" in caplog.text


def test_the_folder_may_be_deleted_under_a_loader(paths, tmp_path):
    len(loader_of(paths[:3], tmp_path / "kept"))
    loader = loader_of(paths[:3], tmp_path / "kept", num_frames=1)
    len(loader)
    shutil.rmtree(tmp_path / "kept")
    assert [numbers(batch) for batch in loader] == [[[2]]] * 3


def test_writers_that_tidy_with_no_claims_lose_nothing(paths, tmp_path, monkeypatch):
    monkeypatch.setattr(tidying, "_MOST_SMALL_PACKS", 2)
    index = build_index(paths[0])
    summary = Summary.of(index)

    def write(keys):
        library = Library(tmp_path)
        for key in keys:
            library.save([Item.of(key, index, summary, 0)], {})
            tidying.tidy(library.shelf)

    threads = [threading.Thread(target=write, args=[range(n, 60, 4)]) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert set(Library(tmp_path).shelf.tables.keys.tolist()) == set(range(60))
