"""The views of a clip are read, decoded and scaled once, and each has the pixels of its own box."""

from functools import cache

import pytest
from helpers import barcode
from helpers.videos import FPS, GOP, decode_all, difference, numbers, remux, ruin
from PIL import Image
from torch.nn.functional import interpolate

from gpuload import Clip, ClipError, VideoLoader
from gpuload.decode.base import HostBackend
from gpuload.decode.dali import DaliBackend
from gpuload.decode.dali.memory import run_bytes
from gpuload.decode.nvdec import NvdecBackend
from gpuload.decode.scaler import Scaler
from gpuload.fetch import cuts

_decoded_whole = cache(decode_all)

WINDOWS = {"num_frames": 4, "stride": 7, "size": 64}
RANDOM = WINDOWS | {"views": 4, "temporal": "random", "flip": 0.5}
JOBS = {
    "test views": WINDOWS | {"views": (5, 3)},
    "random crops": RANDOM | {"short_side": 80, "crop": "random"},
    "resized crops": RANDOM | {"crop": "random_resized"},
}


def _case(backend, device, codec, *needs):
    marks = pytest.mark.needs(backend, *needs)
    return pytest.param((backend, device, codec), id=f"{backend}-{device}", marks=marks)


on_every_backend = pytest.mark.parametrize(
    "case",
    [
        *(_case(backend, "cpu", "h264") for backend in ("pyav", "decord", "nvdec")),
        _case("dali", "cpu", "vp9"),
        *(_case(backend, "cuda", "h264", "cuda") for backend in ("dali", "nvdec")),
    ],
    indirect=True,
)
"""The codec makes no difference here, so each is tried with one."""


@pytest.fixture
def decoded(monkeypatch):
    """The packets that are given to any backend, by their pictures' places in the video."""
    pictures = []

    def counting(decode):
        def counted(backend, tasks):
            pictures.extend(number for task in tasks for run in task.runs for number in run.order)
            return decode(backend, tasks)

        return counted

    for kind in (HostBackend, DaliBackend, NvdecBackend):
        monkeypatch.setattr(kind, "decode", counting(kind.decode))
    return pictures


def assert_shows_its_boxes(batch, paths, tolerance, turns=0):
    """Each row is compared with its box in the whole picture, as torch scales that."""
    videos = [_decoded_whole(path).rot90(turns, (2, 3)) for path in paths]
    for row, pixels in enumerate(batch.video):
        frames = videos[batch.indices[row]][(batch.times_s[row] * FPS).round().long()]
        x0, y0, x1, y1 = batch.boxes[row].tolist()
        height, width = pixels.shape[2:]
        down, across = height / (y1 - y0), width / (x1 - x0)
        size = round(frames.shape[2] * down), round(frames.shape[3] * across)
        whole = interpolate(frames.float(), size, mode="bilinear", antialias=True)
        crop = whole.narrow(2, round(y0 * down), height).narrow(3, round(x0 * across), width)
        assert (
            max(map(difference, pixels, crop.flip(3) if batch.flipped[row] else crop)) < tolerance
        )


@pytest.mark.parametrize("job", JOBS)
@on_every_backend
def test_each_packet_is_read_and_decoded_once(case, decoded, reads, job):
    loader = case.loader([case.video()], **JOBS[job])
    len(loader)
    decoded.clear()
    reads.clear()
    (batch,) = loader
    assert_shows_its_boxes(batch.to("cpu"), [case.video()], tolerance=6)
    assert len(reads) == 1
    scales_apart = job == "resized crops" and case.backend in ("decord", "dali")
    assert (len(decoded) > len(set(decoded))) == scales_apart


@pytest.mark.needs("decord")
@pytest.mark.parametrize(
    "options", [{"crop": "random_resized"}, {"crop": "multi_scale"}, {"short_side": (70, 99)}]
)
def test_auto_passes_over_decord_for_views_that_differ_in_scale(barcodes, decoded, options):
    def loader(**more):
        return VideoLoader([barcodes()], device="cpu", **RANDOM | more)

    assert len(list(loader(**options))) == 1
    assert len(decoded) == len(set(decoded))
    assert "its views differ in scale" in str(loader(**options).describe().reasons["pyav"])
    for other in (loader(), loader(views=1, **options)):
        assert other.describe().backends == {"decord": 1}


def test_a_frame_is_scaled_once_for_all_its_crops(barcodes, monkeypatch):
    scaled, scale = [], Scaler.__call__
    monkeypatch.setattr(Scaler, "__call__", lambda own, x: scaled.append(x.pts) or scale(own, x))
    (batch,) = VideoLoader([barcodes()], backend="pyav", device="cpu", **JOBS["test views"])
    assert len(scaled) == len(set(scaled)) == len(batch.times_s.unique())


@on_every_backend
def test_views_have_their_frames_however_the_clip_is_divided(case, monkeypatch):
    clips = [case.video(), Clip(case.video(), 1, 4), Clip(case.video(height=160, width=144), 3)]
    options = {"num_frames": 4, "stride": 15, "fill": "wrap", "views": (3, 2), "size": 144}
    (lone,) = case.loader(clips[:1], **options)
    monkeypatch.setattr(cuts, "_CUT_PACKETS", GOP)
    batch = case.batch(clips, **options)
    assert batch.video[:6].equal(lone.video.cpu())
    assert_shows_its_boxes(batch, [case.video()] * 2 + [clips[2].path], tolerance=4)


@on_every_backend
def test_the_views_of_a_turned_video_are_upright(case, tmp_path):
    path = remux(
        case.video(), tmp_path / "turned.mp4", configure=lambda s: s.set_display_rotation(90)
    )
    batch = case.batch([path], **JOBS["random crops"] | {"views": (2, 3)})
    assert_shows_its_boxes(batch, [case.video()], tolerance=6, turns=1)


def test_a_view_that_is_decoded_alone_has_the_same_pixels(barcodes, tmp_path):
    path = remux(barcodes("vp9"), tmp_path / "ruined.mp4", ruin)  # Frame 19.
    clips = [Clip(path, 0.2, 1.6), Clip(path, 1.4, 2.3)]
    options = {"views": (1, 3), "size": 50, "backend": "pyav", "device": "cpu", "batch_size": 2}
    (lone,) = VideoLoader(clips[:1], **options)
    with pytest.warns(UserWarning, match="Skipping"):
        (batch,) = VideoLoader(clips, on_error="skip", **options)
    assert batch.video.equal(lone.video)


def test_the_other_views_of_a_failed_clip_are_not_tried_again(barcodes, tmp_path, decoded):
    path = remux(barcodes("vp9"), tmp_path / "ruined.mp4", ruin)
    with pytest.raises(ClipError, match=r"ruined\.mp4"):
        list(VideoLoader([Clip(path, 1.2, 2.3)], views=9, backend="pyav", device="cpu"))
    assert decoded.count(decoded[0]) == 2


@pytest.mark.needs("dali")
def test_dali_counts_the_memory_of_a_cover_once(barcodes, decoded):
    def loader(most):
        options = {"views": (1, 8), "short_side": 144, "size": (144, 24), "max_frames": GOP}
        clips = [Clip(barcodes("vp9"), 0, 1.2)]
        made = VideoLoader(clips, backend="dali", device="cpu", max_decode_bytes=most, **options)
        len(made)
        decoded.clear()
        return made

    needed = run_bytes(1, GOP, 144 * 192, 144 * 192)
    assert loader(1 << 30).describe().decode_bytes >= needed
    (whole,) = loader(needed)
    assert len(decoded) == GOP
    (divided,) = loader(needed - 1)
    assert len(decoded) > GOP
    assert divided.video.equal(whole.video)


def test_views_decode_each_picture_of_a_folder_once(tmp_path, decoded):
    for number in range(6):
        Image.fromarray(barcode.draw(number, 96, 128)).save(tmp_path / f"{number + 1:03}.png")
    options = {"num_frames": 3, "stride": 1, "short_side": 96, "size": (96, 128), "device": "cpu"}
    (batch,) = VideoLoader([Clip(tmp_path, frame_rate=10)], views=(2, 2), **options)
    assert numbers(batch) == [[0, 1, 2]] * 2 + [[3, 4, 5]] * 2
    assert sorted(decoded) == [0, 1, 2, 3, 4, 5]
