"""A folder or archive of numbered pictures is one video."""

import io
import os
import pickle
import re
import time
from dataclasses import replace

import av
import numpy as np
import pytest
import torch
from helpers.archives import KINDS, write_archive
from helpers.cli import succeed
from helpers.pictures import load, picture, pictures, shown, write_folder
from helpers.videos import footage
from PIL import Image, ImageFile

from gpuload import Clip, ClipError, ClipSet, VideoLoader
from gpuload.index import build
from gpuload.index.jpeg import plain_jpeg_size

ALL = list(range(12))


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "frames", pictures(12))


def whole(path):
    return [Clip(path, frame_rate=10)]


def refused(clips, saying, **options):
    with pytest.raises(ClipError, match=saying):
        load(clips, **options)


def touch_later(path):
    """A file system's clock may tick only every few milliseconds."""
    os.utime(path, ns=(0, path.stat().st_mtime_ns + 10**9))


@pytest.mark.parametrize(
    ("name", "first", "format"),
    [
        ("{}.jpg", 1, "JPEG"),
        ("frame_{:010}.jpg", 1, "JPEG"),
        ("{:02}.JPEG", 95, "JPEG"),
        ("clip7-{:05}_rgb.png", 0, "PNG"),
        ("x_{}.webp", 8, "WEBP"),
    ],
)
def test_pictures_come_in_numeric_order_from_time_0(tmp_path, name, first, format):
    write_folder(tmp_path, pictures(12, name, first, format=format))
    (batch,) = VideoLoader([Clip(tmp_path, frame_rate=4)])
    assert shown([batch]) == [ALL]
    assert batch.times_s[0].tolist() == [frame / 4 for frame in ALL]


def test_what_is_not_a_frame_is_passed_over(folder):
    names = ("._3.jpg", "cover.jpg", "3.txt", "flow_x_1.jpg", "flow_y_1.jpg", "masks/1.png")
    write_folder(folder, dict.fromkeys(names, b"other"))
    assert load(whole(folder)) == [ALL]


@pytest.mark.parametrize(
    ("names", "saying"),
    [
        ("1.jpg 2.jpg 5.jpg 7.jpg", "gap between 2.jpg and 5.jpg, and it lacks 3 pictures"),
        ("1.jpg 2.jpg 02.jpg 4.jpg", "02.jpg and 2.jpg have the same number"),
        ("1.jpg 02.jpg", "1.jpg and 02.jpg are not padded"),
        ("a1.jpg a2.jpg b1.jpg", "more than one way, as a1.jpg and b1.jpg"),
        ("1.jpg 2.png 3.jpg", "more than one way, as 1.jpg and 2.png"),
        ("cover.jpg", "no numbered pictures.*Check the path"),
        ("inner/1.jpg", "no numbered pictures.*such as inner"),
    ],
)
def test_names_that_give_no_one_order_are_refused(tmp_path, names, saying):
    refused(whole(write_folder(tmp_path, dict.fromkeys(names.split(), picture(0)))), saying)


def test_a_rate_is_only_for_a_folder(folder):
    refused(whole(folder / "1.jpg"), "is not a folder or archive of pictures")
    refused(whole(folder / "absent"), "no such file")
    refused([Clip(folder)], "is a directory.*frame_rate")
    refused(whole(folder), "max_frame_pixels", max_frame_pixels=100)


@pytest.mark.parametrize("rate", [0, -1, float("nan"), float("inf"), True, "30"])
def test_a_rate_must_be_a_positive_number(rate):
    with pytest.raises(ValueError, match=r"^frames: frame_rate must be a number"):
        Clip("frames", frame_rate=rate)


def test_a_clip_keeps_its_rate(folder):
    clip = Clip(folder, 0.2, label=1, frame_rate=10)
    assert clip == pickle.loads(pickle.dumps(clip)) == replace(clip) != Clip(folder, 0.2, label=1)
    assert repr(clip).endswith("label=1, meta=None, frame_rate=10.0)")
    assert repr(Clip(folder)).endswith("label=None, meta=None)")
    assert load(ClipSet([clip]).windows(length_s=0.4)) == [ALL[2:6], ALL[6:10], ALL[10:]]


@pytest.mark.parametrize(
    "options",
    [
        {"fps": 4},
        {"fps": 25, "batch_size": 3},
        {"num_frames": 4, "temporal": "random", "shuffle": True},
        {"num_frames": 9, "batch_size": 2, "num_workers": 0},
        {"max_frames": 12, "size": 64, "crop": "stretch"},
    ],
)
def test_the_frames_are_those_of_a_video_at_that_rate(folder, barcodes, options):
    video, spans = barcodes(frames=12, fps=10), [(0, None), (0.25, 0.8), (0.5, 1.2)]
    expected = load([Clip(video, *span) for span in spans], **options)
    assert load([Clip(folder, *span, frame_rate=10) for span in spans], **options) == expected


def test_every_backend_takes_pictures_beside_videos(case, folder):
    clips = [Clip(folder, 0.3, 0.6, frame_rate=10), Clip(case.video(), 0, 0.01)]
    loader = case.loader(clips, batch_size=2, size=64, crop="stretch")
    assert shown(loader) == [[3, 4, 5], [0]]
    if case.backend != "pyav":
        (reason,) = loader.describe().reasons["pyav"]
        assert reason == f"{case.backend} does not take a file when it is a folder of pictures"


def test_one_folder_may_have_several_rates(folder):
    clips = [Clip(folder, 0.5, 1, frame_rate=rate) for rate in (4, 10)]
    assert load(clips, batch_size=2) == load(clips) == [[2, 3], ALL[5:10]]


def test_a_long_clip_is_fetched_in_parts(tmp_path):
    write_folder(tmp_path, {f"{n}.jpg": picture(n % 7) for n in range(700)})
    assert load(whole(tmp_path)) == [[n % 7 for n in range(700)]]


def test_only_the_first_and_the_wanted_pictures_are_touched(folder):
    for number in (2, 3, 5, 6, 8, 9, 10, 11, 12):  # A link to itself fails every call.
        (folder / f"{number}.jpg").unlink()
        (folder / f"{number}.jpg").symlink_to(f"{number}.jpg")
    assert load([Clip(folder, 0.3, 0.9, frame_rate=10)], fps=10 / 3) == [[3, 6]]


def turned():
    exif = Image.Exif()
    exif[0x0112] = 3
    return picture(4, exif=exif.tobytes())


@pytest.mark.parametrize(
    ("data", "saying"),
    [
        (picture(4, size=(64, 80)), "is 80 x 64 pixels, but the first picture is 96 x 64"),
        (picture(4, "PNG", size=(96, 64)), "is 64 x 96 pixels"),
        (turned(), "its EXIF data turns it another way"),
        (picture(4)[:-300], "truncated"),
        (picture(4, "PNG")[:-40], "truncated"),
        (picture(4)[:-300] + b"\xff\xd9", "the picture is damaged"),
        (picture(4)[:100] + b"\xff\xd9", "the picture is truncated, damaged"),
        (b"", "is empty"),
        (b"<html>", "is not a single JPEG, PNG"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_later_picture_that_is_wrong_fails_only_its_clips(folder, monkeypatch, data, saying):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    (folder / "5.jpg").write_bytes(data)
    clips = [Clip(folder, 0, 0.4, frame_rate=10), Clip(folder, 0.2, 0.6, frame_rate=10)]
    with pytest.warns(UserWarning, match=f"5.jpg: {saying}"):
        assert load(clips, batch_size=2, on_error="skip") == [ALL[:4]]


def test_a_picture_that_is_no_file_is_named(folder):
    (folder / "5.jpg").unlink()
    os.mkfifo(folder / "5.jpg")
    refused(whole(folder), "5.jpg: is empty")
    (folder / "5.jpg").unlink()
    (folder / "5.jpg").symlink_to("nowhere")
    refused(whole(folder), "5.jpg is gone")


def test_a_stray_file_does_not_stop_a_running_loader(folder):
    loader = VideoLoader(whole(folder))
    assert shown(loader) == [ALL]
    touch_later(write_folder(folder, {".DS_Store": b"", "flow_x_1.jpg": picture(50)}))
    assert shown(loader) == [ALL]
    (folder / "1.jpg").rename(folder / "13.jpg")
    (folder / "1.jpg").write_bytes(picture(50))
    touch_later(folder)
    with pytest.raises(ClipError, match="changed after it was indexed"):
        shown(loader)


def test_pictures_that_are_gained_or_lost_are_noticed(folder):
    loader = VideoLoader(whole(folder))
    assert shown(loader) == [ALL]
    (folder / "0.jpg").write_bytes(picture(50))
    touch_later(folder)
    with pytest.raises(ClipError, match=r"changed after it was indexed.*Make a new loader"):
        shown(loader)
    assert load(whole(folder)) == [[50, *ALL]]
    (folder / "12.jpg").unlink()
    touch_later(folder)
    assert load(whole(folder)) == [[50, *ALL[:-1]]]
    (folder / "6.jpg").unlink()
    touch_later(folder)
    refused(whole(folder), "gap between 5.jpg and 7.jpg")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("name", "inner"), [("./{}.jpg", ""), ("a/b/{}.jpg", ""), ("a/{}.jpg", "a")]
)
def test_pictures_in_an_archive(tmp_path, kind, name, inner):
    archive = write_archive(tmp_path / f"frames.{kind}", pictures(12, name))
    loader = VideoLoader(whole(archive / inner))
    assert shown(loader) == [ALL]
    touch_later(write_archive(archive, pictures(13, name, first=0)))
    with pytest.raises(ClipError, match="changed after it was indexed"):
        shown(loader)
    assert load(whole(archive / inner)) == [[*ALL, 12]]


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_zip_s_checksums_are_held_to(tmp_path, kind):
    archive = write_archive(tmp_path / f"frames.{kind}", pictures(12))
    data = bytearray(archive.read_bytes())
    data[data.index(b"5.jpg") + 700] ^= 1
    archive.write_bytes(data)
    refused(whole(archive), "5.jpg: is damaged in its zip")


@pytest.mark.parametrize("server", ["web", "s3"])
def test_each_wanted_picture_behind_a_url_is_one_request(request, server):
    server = request.getfixturevalue(server)
    for name, data in pictures(12, "v/{}.jpg").items():
        server.put(name, data)
    server.reset()
    loader = VideoLoader(whole(server.url("v")), fps=5)
    len(loader)
    assert {seen.path[-6:] for seen in server.requests if ".jpg" in seen.path} == {"/1.jpg"}
    server.reset()
    assert shown(loader) == [ALL[::2]]
    asked = sorted(int(re.search(r"(\d+)\.jpg", seen.path)[1]) for seen in server.requests)
    assert asked == [1, 3, 5, 7, 9, 11]
    server.put("v/13.jpg", picture(12))
    assert load(whole(server.url("v"))) == [[*ALL, 12]]
    server.reset()
    assert len(VideoLoader(whole(server.url("v")))) == 1
    assert not [seen for seen in server.requests if ".jpg" in seen.path]


def test_a_clip_s_pictures_are_asked_for_side_by_side(web):
    write_folder(web.root / "v", pictures(12))
    loader = VideoLoader(whole(web.url("v")), num_workers=1)
    len(loader)
    web.delay_s = 0.1
    assert shown(loader) == [ALL]
    assert web.most_in_flight > 1
    (web.root / "v/5.jpg").unlink()
    with pytest.raises(ClipError, match=r"5\.jpg is gone"):
        shown(loader)


@pytest.mark.parametrize("kind", KINDS)
def test_neighbours_in_a_remote_archive_are_one_request(web, kind):
    members = {f"{n}.jpg": picture(n) for n in range(60)}
    archive = write_archive(web.root / f"v.{kind}", members)
    loader = VideoLoader([Clip(web.url(archive.name), 2, 3, frame_rate=10)])
    len(loader)
    web.reset()
    assert shown(loader) == [list(range(20, 30))]
    assert len(web.requests) == 1
    assert web.bytes_sent < archive.stat().st_size / 5


def real_jpegs(encoding):
    with av.open(str(footage("bikes.mp4"))) as container:
        pixels = next(container.decode(video=0)).to_ndarray(width=229, height=128, format="rgb24")
    if isinstance(encoding, str):
        encoder = av.CodecContext.create("mjpeg", "w")
        encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = 229, 128, encoding, 1
        return bytes(encoder.encode(av.VideoFrame.from_ndarray(pixels))[0])
    file, options = io.BytesIO(), dict(encoding)
    Image.fromarray(pixels).convert(options.pop("mode", "RGB")).save(file, "JPEG", **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("encoding", "is_plain"),
    [
        *((name, True) for name in ("yuvj420p", "yuvj422p", "yuvj444p")),
        *(({"subsampling": n}, True) for n in range(3)),
        ({"restart_marker_rows": 1, "optimize": True}, True),
        ({"progressive": True}, False),
        ({"mode": "L"}, False),
        ({"mode": "CMYK"}, False),
        ({"comment": "CS=ITU601"}, False),
    ],
    ids=str,
)
def test_a_frame_has_the_pixels_of_the_same_still(tmp_path, encoding, is_plain):
    data = real_jpegs(encoding)
    assert plain_jpeg_size(memoryview(data)) == ((128, 229) if is_plain else None)
    write_folder(tmp_path, {"1.jpg": data, "2.jpg": data})
    for options in ({"size": 90, "crop": "random"}, {"size": 96, "crop": "random_resized"}):
        options |= {"num_frames": 2, "flip": 0.5, "batch_size": 4}
        (still,) = VideoLoader([tmp_path / "1.jpg"] * 4, **options)
        (frames,) = VideoLoader(whole(tmp_path) * 4, **options)
        assert (frames.video.float() - still.video).abs().mean(dim=(2, 3, 4)).max() < 1.5


def test_padding_before_a_jpeg_s_end_is_no_damage(tmp_path):
    write_folder(
        tmp_path, {f"{n}.jpg": picture(n)[:-2] + bytes(n * 40) + b"\xff\xd9" for n in range(3)}
    )
    assert load(whole(tmp_path)) == [[0, 1, 2]]


def test_pictures_are_turned_upright(tmp_path):
    write_folder(tmp_path, {"1.jpg": turned(), "2.jpg": turned()})
    (batch,) = VideoLoader(whole(tmp_path))
    stored = torch.tensor(np.asarray(Image.open(tmp_path / "2.jpg"))).permute(2, 0, 1)
    assert batch.video[0, 1].equal(stored.flip(1, 2))


def test_pictures_that_are_written_anew_in_place_are_indexed_anew(folder):
    assert load(whole(folder)) == [ALL]
    time.sleep(0.02)  # The clock of a file system ticks only every few milliseconds.
    write_folder(folder, pictures(12, size=(72, 64)))
    (batch,) = VideoLoader(whole(folder))
    assert batch.video.shape == (1, 12, 3, 72, 64)


@pytest.mark.parametrize("name", ["frames", "frames.tar"])
def test_an_index_is_kept_and_may_be_shipped(folder, tmp_path, monkeypatch, name):
    write_archive(tmp_path / "frames.tar", pictures(12))
    succeed("index", tmp_path / name, "--frame-rate=10", "-o", tmp_path / "shipped")
    assert load(whole(tmp_path / name)) == [ALL]
    with monkeypatch.context() as patch:
        patch.setattr(build, "index_pictures", None)
        assert load(whole(tmp_path / name)) == [ALL]
    (moved := tmp_path / "moved").mkdir()
    (tmp_path / name).rename(moved / name)
    assert load(whole(moved / name), index_dir=tmp_path / "shipped") == [ALL]


@pytest.mark.usefixtures("quick_retries")
def test_failing_storage_is_tried_again_and_is_no_bad_picture(web):
    write_folder(web.root / "v", pictures(3))
    loader = VideoLoader(whole(web.url("v")))
    len(loader)
    web.fail(503, "drop", "cut")
    assert shown(loader) == [[0, 1, 2]]
    web.fault = 403
    with pytest.raises(OSError, match="access was refused"):
        shown(loader)


def test_a_thumbnail_does_not_hide_the_videos_beside_it(tmp_path):
    root = write_folder(tmp_path / "all", pictures(3, "hop/0/{}.jpg") | pictures(1, "hop/1/{}.jpg"))
    assert [clip.path.name for clip in ClipSet.from_folder(root, frame_rate=10)] == ["0", "1"]
    write_folder(root, {"hop/thumb_128.jpg": picture(0)})
    with pytest.raises(ValueError, match=r"such as thumb_128\.jpg, and so does .*hop/0"):
        ClipSet.from_folder(root, frame_rate=10)
