"""An archive is a folder wherever a path or a root names it."""

import pickle

import pytest
import torch
from helpers.archives import KINDS, forget_archives, tree, write_archive
from helpers.paths import CORPUS

from gpuload import ClipError, ClipSet, VideoLoader

NAMES = ("hop/h264_plain.mp4", "hop/deep/h264.ts", "spin/xvid_bframes.avi")


@pytest.fixture(params=KINDS)
def archive(request, tmp_path):
    members = {name: (CORPUS / name.rpartition("/")[2]).read_bytes() for name in NAMES}
    members |= {"__MACOSX/hop/._h264_plain.mp4": b"junk", "hop/._h264_plain.mp4": b"junk"}
    return write_archive(tmp_path / f"videos.{request.param}", members)


def frames_of(clips):
    (batch,) = VideoLoader(clips, num_frames=4, size=32, batch_size=len(clips))
    return batch.video


def test_class_folders_in_an_archive_give_the_frames_of_the_loose_files(archive):
    clips = ClipSet.from_folder(archive)
    assert [clip.path for clip in clips] == [archive / name for name in sorted(NAMES)]
    assert ([clip.label for clip in clips], clips.classes) == ([0, 0, 1], {0: "hop", 1: "spin"})
    assert torch.equal(frames_of(clips), frames_of([CORPUS / clip.path.name for clip in clips]))


def test_an_archive_is_a_root_and_a_part_of_a_path(archive, tmp_path):
    (tmp_path / "a.csv").write_text("path,label\nhop/deep/h264.ts,hop\n")
    (tmp_path / "b.csv").write_text(f"path,label\n{archive.name}/hop/deep/h264.ts,hop\n")
    clips = ClipSet.from_file(tmp_path / "a.csv", root=archive)
    assert clips[0].path == archive / "hop/deep/h264.ts"
    assert ClipSet.from_file(tmp_path / "b.csv") == clips
    clips.save(tmp_path / "clips.json")
    assert ClipSet.from_file(tmp_path / "clips.json") == clips


def test_an_archive_is_not_taken_for_a_video(archive):
    with pytest.raises(ClipError, match=r"is an archive\. Name a video in it"):
        len(VideoLoader([archive]))


def test_a_folder_around_the_classes_is_pointed_out(tmp_path):
    path = write_archive(tmp_path / "a.tar", {"all/hop/a.mp4": b"v", "all/spin/a.mp4": b"v"})
    with pytest.warns(UserWarning, match=r"If those are the classes, give .*a\.tar/all\."):
        ClipSet.from_folder(path)
    assert ClipSet.from_folder(path / "all").classes == {0: "hop", 1: "spin"}


def test_listing_passes_over_the_archives_that_it_meets(archive, tmp_path):
    (tmp_path / "a.mp4").touch()
    assert [clip.path.name for clip in ClipSet.from_folder(tmp_path)] == ["a.mp4"]


@pytest.mark.parametrize("kind", ["tar", "stored.zip"])
def test_no_name_leads_out_of_a_cache(kind, tmp_path, barcodes):
    names = ["../../up.mp4", f"{tmp_path}/root.mp4", "a/../../../b/./far.mp4", "..\\..\\back.mp4"]
    (tmp_path / "data").mkdir()
    video = barcodes(frames=4).read_bytes()
    path = write_archive(tmp_path / f"data/a.{kind}", dict.fromkeys(names, video))
    members = [path / name for name in tree(path)]
    assert len(members) == len(names)
    cached = ClipSet(members).cache(tmp_path / "out/deep/cache", short_side=32)
    written = {own.parent for own in tmp_path.rglob("*.mp4")}
    assert written == {clip.path.parent for clip in cached}
    assert all(folder.resolve().is_relative_to(tmp_path / "out/deep/cache") for folder in written)


def test_a_pickled_loader_finds_its_archive_again(archive):
    loader = VideoLoader(ClipSet.from_folder(archive)[:1], num_frames=2, size=32)
    (batch,), pickled = loader, pickle.dumps(loader)
    forget_archives()
    (again,) = pickle.loads(pickled)
    assert torch.equal(again.video, batch.video)
