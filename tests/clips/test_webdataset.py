"""Shards that the webdataset library writes give the samples that it reads."""

import io
import json
import os

import numpy as np
import pytest
import webdataset
from helpers.archives import forget_archives, read, write_archive, write_tar
from helpers.cli import refuse, succeed
from helpers.videos import numbers

from gpuload import ClipSet, VideoLoader

COUNT, FRAMES = 12, 4


@pytest.fixture(scope="module")
def shards(tmp_path_factory, barcodes):
    """Three shards. Sample n shows the numbers from 10 n on."""
    folder = tmp_path_factory.mktemp("shards")
    with webdataset.ShardWriter(str(folder / "train-%06d.tar"), maxcount=4, verbose=0) as writer:
        for n in range(COUNT):
            video = barcodes(first=10 * n, frames=FRAMES).read_bytes()
            details = {"action": {"name": "spin" if n % 2 else "hop"}, "score": n / 2}
            fields = {"mp4": video, "cls": n % 3, "txt": f"clip nº {n}", "json": details}
            writer.write({"__key__": f"v1.0/{99 - n}", "pose.npy": np.zeros(3), **fields})
    return folder


def pattern(folder):
    return f"{folder}/train-{{000000..000002}}.tar"


def first_numbers(batches):
    return [row[0] for batch in batches for row in numbers(batch)]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_the_samples_are_those_of_the_library(shards):
    clips = ClipSet.from_webdataset(pattern(shards), label="cls")
    theirs = webdataset.WebDataset(pattern(shards), shardshuffle=False).decode()
    for clip, sample in zip(clips, theirs, strict=True):
        assert str(clip.path) == f"{sample['__url__']}/{sample['__key__']}.mp4"
        assert (read(clip.path), clip.label) == (sample["mp4"], sample["cls"])
        assert clip.meta == {"txt": sample["txt"], "json": sample["json"]}
    assert (len(clips), clips.num_classes) == (COUNT, 3)
    assert ClipSet.from_webdataset(shards, "cls") == clips
    assert ClipSet.from_webdataset(sorted(shards.iterdir()), "cls") == clips


def test_labels_from_json_or_none(shards, tmp_path):
    clips = ClipSet.from_webdataset(shards, "json.action.name")
    assert ([clip.label for clip in clips], clips.classes) == ([0, 1] * 6, {0: "hop", 1: "spin"})
    assert (
        ClipSet.from_webdataset(shards, "json.action.name", classes=["spin", "hop"])[0].label == 1
    )
    assert ClipSet.from_webdataset(shards, "json.score")[3].label == 1.5
    plain = ClipSet.from_webdataset(shards)
    assert (plain[4].label, plain[4].meta["cls"]) == (None, 1)
    clips.save(tmp_path / "clips.json")
    assert ClipSet.from_file(tmp_path / "clips.json") == clips


def test_a_full_shuffle_ranks_and_exact_resume(shards):
    clips = ClipSet.from_webdataset(pattern(shards), "cls")

    def loader(**options):
        return VideoLoader(clips, batch_size=2, shuffle=True, seed=1, num_workers=1, **options)

    batches = list(loader())
    order = first_numbers(batches)
    assert sorted(order) == list(range(0, 10 * COUNT, 10))
    assert [label for b in batches for label in b.labels.tolist()] == [n // 10 % 3 for n in order]
    assert len({n // 40 for n in order[:4]}) > 1  # The shards are mixed from the start.
    shares = [first_numbers(loader(rank=rank, world_size=2)) for rank in range(2)]
    assert sorted(shares[0] + shares[1]) == sorted(order)

    interrupted, resumed = loader(), loader()
    for _ in zip(range(2), interrupted, strict=False):
        state = interrupted.state_dict()
    forget_archives()
    resumed.load_state_dict(state)
    assert first_numbers(resumed) == order[4:]


def test_commands_take_shards(shards, tmp_path):
    succeed("cache", pattern(shards), tmp_path / "cache", "--label", "cls", "--manifest", "a.json")
    cached, clips = (
        ClipSet.from_file(tmp_path / "cache/a.json"),
        ClipSet.from_webdataset(shards, "cls"),
    )
    assert [(c.label, c.meta) for c in cached] == [(c.label, c.meta) for c in clips]
    for source in ([pattern(shards)], [shards, "--format", "webdataset"]):
        assert json.loads(succeed("inspect", *source, "--json"))["clips"] == COUNT
    refuse("inspect", pattern(shards), "--label", "verb", saying="nothing for --label verb")
    refuse("inspect", pattern(shards), "--subset", "a", saying="is for annotation files")


def test_remote_shards_are_read_once_and_then_only_asked_about(shards, web):
    for shard in shards.iterdir():
        web.put(shard.name, shard)
    url = pattern(web.url().rstrip("/")) + "?token=secret"
    clips, local = ClipSet.from_webdataset(url, "cls"), ClipSet.from_webdataset(shards, "cls")
    assert [(c.label, c.meta) for c in clips] == [(c.label, c.meta) for c in local]
    assert web.bytes_sent <= sum(shard.stat().st_size + 1 for shard in shards.iterdir())
    forget_archives()
    web.reset()
    assert ClipSet.from_webdataset(url, "cls") == clips
    assert (len(web.requests), web.bytes_sent) == (3, 3)
    assert first_numbers(VideoLoader(clips[::5])) == [0, 50, 100]
    assert all(seen.target.endswith("?token=secret") for seen in web.requests)


@pytest.mark.parametrize("kind", ["tar", "deflated.zip"])
def test_fields_are_read_again_when_a_shard_changes(kind, tmp_path):
    for label in (1, 2):
        members = {"a.mp4": b"v", "b.MP4": b"v", "b.cls": b"0\n", "a.cls": b"%d" % label}
        shard = write_archive(tmp_path / f"0.{kind}", members | {"a.txt": b"", "._a.mp4": b"x"})
        os.utime(shard, ns=(0, label))
        read(shard / "a.mp4")  # It is listed before its fields are wanted.
        clips = ClipSet.from_webdataset(shard, "cls")
        assert [(clip.label, clip.meta) for clip in clips] == [(label, {"txt": ""}), (0, None)]


def test_what_is_left_out_is_reported(tmp_path):
    members = {"a.mp4": b"v", "a.json": b"{", "a.txt": b"\xff", "a.bin": b"\0", "b.txt": b"alone"}
    with pytest.warns(UserWarning, match="left") as warned:
        clips = ClipSet.from_webdataset(write_tar(tmp_path / "0.tar", members))
    assert [(clip.path.name, clip.meta) for clip in clips] == [("a.mp4", None)]
    assert "1 sample with no video: 0.tar/b." in str(warned[0].message)
    assert str(warned[1].message).endswith("0.tar/a.json, 0.tar/a.txt.")


def test_one_of_several_videos_is_chosen(tmp_path):
    shard = write_tar(tmp_path / "0.tar", {"a.left.mp4": b"l", "a.right.mp4": b"r"})
    with pytest.raises(ValueError, match=r"left\.mp4, right\.mp4\. Choose one with video="):
        ClipSet.from_webdataset(shard)
    assert read(ClipSet.from_webdataset(shard, video="right.mp4")[0].path) == b"r"


@pytest.mark.parametrize(
    ("members", "label", "saying"),
    [
        ([("a.mp4", b"1"), ("b.mp4", b"2"), ("a.mp4", b"3")], None, "holds a.mp4 twice"),
        ({"a.mp4": b"v", "a.cls": b"1", "b.mp4": b"v"}, "cls", "'b' has nothing for label='cls'"),
        ({"a.mp4": b"v", "a.json": b'{"verb": 1}'}, "verb", "It has json.verb"),
        ({"a.mp4": b"v", "a.json": b"[" * 9999}, "json.verb", "a.json is not UTF-8, not valid"),
        ({"a.mp4": b"v", "a.cls": b"1", "b.mp4": b"v", "b.cls": b"l"}, "cls", "0.tar/b: .*a name"),
        ({"a.jpg": b"v"}, None, "no sample has a video. The fields are jpg. Choose"),
        ({}, None, "holds no samples"),
        ({"a.mp4": b"v"}, 3, "label must be the name of a field"),
    ],
)
def test_bad_shards_are_refused(members, label, saying, tmp_path):
    with pytest.raises(ValueError, match=saying):
        ClipSet.from_webdataset(write_tar(tmp_path / "0.tar", members), label)


@pytest.mark.parametrize(
    ("given", "saying"),
    [
        ("absent-{0..0}.tar", "There is no shard absent-0.tar"),
        ("a-{0..3.tar", "brace that is not matched"),
        ("pipe:curl a", "neither a folder nor named as a shard"),
        ([], "one shard or more"),
        (io.BytesIO(b"a"), "a path, a URL or a list"),
    ],
)
def test_bad_names_are_refused(given, saying):
    with pytest.raises((ValueError, FileNotFoundError), match=saying):
        ClipSet.from_webdataset(given)
