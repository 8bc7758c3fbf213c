"""Archives behind URLs take few requests."""

import os
import random

import pytest
from helpers.archives import KINDS, forget_archives, read, tree, write_archive, write_tar
from helpers.videos import numbers

from gpuload import Clip, ClipSet, VideoLoader
from gpuload._common.errors import BadVideoError, StorageError
from gpuload.sources.files import open_source, version_of
from gpuload.sources.folders import entries, exists
from gpuload.sources.locations import Url


@pytest.mark.parametrize("kind", KINDS)
def test_a_clip_is_one_request(kind, web, barcodes):
    members = {f"c{n % 2}/{n} é.mp4": barcodes(first=100 * n).read_bytes() for n in range(3)}
    write_archive(web.root / f"a.{kind}", members)
    paths = [clip.path for clip in ClipSet.from_folder(web.url(f"a.{kind}"))]
    loader = VideoLoader([Clip(path, 0, 0.01) for path in paths])
    assert [numbers(batch) for batch in loader] == [[[0]], [[200]], [[100]]]
    web.reset()
    assert len(list(loader)) == 3
    assert len(web.requests) == (0 if kind == "deflated.zip" else 3)


def test_any_name_can_follow_a_url(web, tmp_path, barcodes):
    names = [os.fsdecode(b"caf\xe8.mp4"), os.fsdecode(b"caf\xe9.mp4"), "a?b#c %2e.mp4", "n" * 300]
    videos = [barcodes(first=100 * n, frames=4).read_bytes() for n in range(len(names))]
    write_tar(web.root / "a.tar", dict(zip(names, videos, strict=True)))
    clips = ClipSet([Url(web.url("a.tar")) / name for name in names])
    for own in (clips, clips.cache(tmp_path / "cache", short_side=64)):
        assert [numbers(batch)[0][0] for batch in VideoLoader(own)] == [0, 100, 200, 300]


@pytest.mark.slow
def test_a_zip_in_a_bucket_and_a_prefix_that_is_named_like_one(s3, tmp_path):
    members = {"d/a": b"a", "b": b"b"}
    assert (
        tree(Url(s3.put("a.zip", write_archive(tmp_path / "a.deflated.zip", members)))) == members
    )
    assert read(Url(s3.put("real.zip/a", b"loose"))) == b"loose"
    assert tree(Url(s3.url("real.zip"))) == {"a": b"loose"}


def test_small_members_are_read_through_and_large_ones_stepped_over(web):
    write_tar(web.root / "small.tar", {f"{n}.jpg": bytes(20_000) for n in range(1000)})
    assert len(entries(Url(web.url("small.tar")))) == 1000
    assert len(web.requests) <= 7

    web.reset()
    fields = {"cls": b"1", "json": b"{}", "mp4": bytes(3 << 20)}
    write_tar(web.root / "large.tar", {f"{n}.{f}": fields[f] for n in range(6) for f in fields})
    assert len(entries(Url(web.url("large.tar")))) == 18
    assert len(web.requests) <= 2 + 6
    assert web.bytes_sent < 7 * (64 << 10)


@pytest.mark.parametrize("kind", KINDS)
def test_a_kept_listing_costs_one_request_for_all_members(kind, web):
    names = [f"{n}.mp4" for n in range(200)]
    write_archive(web.root / f"a.{kind}", dict.fromkeys(names, b"video"))
    assert len(entries(Url(web.url(f"a.{kind}") + "?token=1"))) == 200
    assert len(web.requests) <= 10
    forget_archives()
    web.reset()
    assert {version_of(Url(web.url(f"a.{kind}/{n}") + "?token=2")).size for n in names} == {5}
    assert len(web.requests) == 1


def test_a_replaced_archive_gives_an_error_or_its_new_bytes(web, tmp_path):
    url = Url(web.put("a.tar", write_tar(tmp_path / "a.tar", {"a": b"old"})))
    old = version_of(url / "a")
    web.put("a.tar", write_tar(tmp_path / "a.tar", {"b": b"bee", "a": b"new"}))
    with (
        pytest.raises(BadVideoError, match="changed"),
        open_source(url / "a", old.fingerprint) as f,
    ):
        f.read()
    assert exists(url / "b")
    assert version_of(url / "a").fingerprint != old.fingerprint
    assert read(url / "a") == b"new"


def test_a_new_loader_sees_a_replaced_archive_at_once(web, tmp_path, barcodes):
    for name, first in (("a.mp4", 0), ("b.mp4", 100)):
        members = dict.fromkeys(["a.mp4", "b.mp4"], barcodes(first=first).read_bytes())
        url = web.put("a.tar", write_tar(tmp_path / "a.tar", members))
        assert [numbers(b) for b in VideoLoader([Clip(f"{url}/{name}", 0, 0.01)])] == [[[first]]]


@pytest.mark.parametrize("kind", KINDS)
def test_failing_storage_is_never_taken_for_a_bad_archive(kind, web, quick_retries):
    members = {name: random.Random(name).randbytes(100_000) for name in "abc"}
    write_archive(web.root / f"a.{kind}", members)
    url = Url(web.url(f"a.{kind}"))
    for good_requests in range(3):
        web.fail(*[None] * good_requests)
        web.fault = 500
        with pytest.raises(StorageError):
            entries(url)
    web.fault = None
    web.fail(None, 429, "cut", None, "drop")
    assert tree(url) == members
