"""VideoReader: each frame shows its own number, so every answer can be read off its pixels."""

import json
import os
import shutil

import numpy as np
import pytest
import torch
from helpers import barcode
from helpers.archives import write_tar, write_zip
from helpers.cli import run
from helpers.paths import CORPUS
from helpers.pictures import picture, pictures, write_folder
from helpers.videos import FPS, FRAMES, decode_all, difference, footage, remux, ruin
from hypothesis import given
from hypothesis import strategies as st

from gpuload import Clip, ClipError, VideoLoader, VideoReader
from gpuload.decode import pyav
from gpuload.reader import reader as reader_module

EXPECTED = json.loads((CORPUS / "expected.json").read_text(encoding="utf-8"))
ALL = list(range(FRAMES))


def shown(frames):
    return [barcode.read_index(frame.permute(1, 2, 0).cpu()) for frame in frames]


@pytest.fixture(scope="module")
def reader(barcodes):
    return VideoReader(barcodes())


def test_it_describes_its_video(reader):
    assert (len(reader), reader.fps) == (FRAMES, FPS)
    assert reader.duration_s == pytest.approx(FRAMES / FPS)
    np.testing.assert_allclose(reader.times_s, np.arange(FRAMES) / FPS)
    assert (reader[0].shape, reader[0].dtype) == ((3, reader.height, reader.width), torch.uint8)
    assert f"{FRAMES} frames of {reader.width} x {reader.height}" in repr(reader)
    with pytest.raises(ValueError, match="read-only"):
        reader.times_s[0] = 1


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(
            (backend, device, codec),
            marks=pytest.mark.needs(backend, *cuda),
            id=f"{backend}-{device}",
        )
        for backend, codec in {
            "pyav": "h264",
            "decord": "h264",
            "nvdec": "h264",
            "dali": "vp9",
        }.items()
        for device, cuda in (("cpu", []), ("cuda", ["cuda"]))
    ],
    indirect=True,
)
def test_every_backend_gives_the_loaders_pixels_in_any_order(case):
    options = {"short_side": 64, "size": (64, 80)}
    whole = case.batch([case.video()], **options).video[0]
    reader = VideoReader(case.video(), backend=case.backend, device=case.device, **options)
    wanted = [FRAMES - 1, 3, 17, 3, 0, 18]
    frames = reader[wanted]
    assert (frames.device.type, frames.is_contiguous()) == (case.device, True)
    assert (reader.height, reader.width) == (64, 80)
    assert torch.equal(frames.cpu(), whole[wanted])
    assert torch.equal(reader[5].cpu(), whole[5])


edges = st.none() | st.integers(-2 * FRAMES, 2 * FRAMES)


@given(st.builds(slice, edges, edges, st.sampled_from([None, -1, 7, -13, 1000])))
def test_a_slice_is_that_of_a_list(reader, key):
    frames = reader[key]
    assert frames.shape == (len(ALL[key]), 3, reader.height, reader.width)
    assert shown(frames[::5]) == ALL[key][::5]


def test_integers_of_every_kind(reader):
    for key in (7, np.uint8(7), np.array(7), torch.tensor(7), 7 - FRAMES):
        assert shown([reader[key]]) == [7]
    wanted = [9, -1, 9, 2]
    for key in (wanted, np.int8(wanted), torch.tensor(wanted), list(torch.tensor(wanted))):
        assert shown(reader[key]) == [9, FRAMES - 1, 9, 2]
    assert shown(reader[range(2, 5)]) == shown(reader[np.int64(2) : torch.tensor(5)]) == [2, 3, 4]
    for empty in (reader[[]], reader[np.array([])], reader.at([])):
        assert (empty.shape[:2], empty.dtype) == ((0, 3), torch.uint8)


def test_a_loop_gives_every_frame_and_no_read_is_overwritten(reader, monkeypatch):
    monkeypatch.setattr(reader_module, "_LOOP_BYTES", 25 * reader[0].nbytes)
    assert shown(list(reader)) == ALL


@pytest.mark.parametrize("key", [FRAMES, -FRAMES - 1, [0, FRAMES], 2**70, np.uint64([2**64 - 1])])
def test_a_number_outside_the_video_is_an_error(reader, key):
    with pytest.raises(IndexError, match=f"mp4 has {FRAMES} frames, and so no frame"):
        reader[key]


@pytest.mark.parametrize(
    "key", [1.0, [0.5], True, [1, True], np.ones(3, bool), (1, 2), [[1]], "1", None, ..., {1}]
)
def test_what_is_no_number_is_an_error(reader, key):
    with pytest.raises(TypeError, match="an integer, a slice or a list of integers"):
        reader[key]


def test_a_time_gives_the_frame_on_screen(reader):
    assert shown(reader.at(reader.times_s)) == ALL
    assert shown(reader.at(torch.tensor([3.9, 0, 4, 3]) / FPS)) == [3, 0, 4, 3]
    assert shown(reader.at((-1e-4, reader.duration_s))) == [0, FRAMES - 1]
    assert shown([reader.at(1)]) == [FPS]
    for time_s in (-0.1, reader.duration_s + 0.01):
        with pytest.raises(ValueError, match=rf"mp4 lasts .* no frame at {time_s:g} s"):
            reader.at([0, time_s])
    for wrong in (np.nan, [np.inf], "1", [[1.0]], None):
        with pytest.raises(TypeError, match="times_s must be a finite number"):
            reader.at(wrong)


def test_it_decodes_no_more_packets_than_the_loader(monkeypatch):
    counted, numbered_packet = [], pyav.numbered_packet
    monkeypatch.setattr(
        pyav, "numbered_packet", lambda *x: counted.append(1) or numbered_packet(*x)
    )
    path = footage("carphone_distorted.mp4")
    (batch,) = VideoLoader([path], num_frames=4, backend="pyav", device="cpu")
    by_the_loader = len(counted)
    assert torch.equal(VideoReader(path).at(batch.times_s[0].flip(0)), batch.video[0].flip(0))
    assert len(counted) == 2 * by_the_loader < 2 * 80


def test_archives_urls_bytes_and_pictures(barcodes, tmp_path, web):
    data = barcodes().read_bytes()
    write_tar(tmp_path / "a.tar", {"in/a.mp4": data})
    write_zip(tmp_path / "a.zip", {"a.mp4": data})
    web.put("a.mp4", data)
    places = [tmp_path / "a.tar/in/a.mp4", f"{tmp_path}/a.zip/a.mp4", web.url("a.mp4")]
    for source in (*places, data, bytearray(data), memoryview(data)):
        assert shown(VideoReader(source)[[40, 2]]) == [40, 2]
    write_tar(tmp_path / "b.tar", pictures(12))
    write_folder(tmp_path / "b", pictures(12))
    for source in (tmp_path / "b", tmp_path / "b.tar"):
        reader = VideoReader(source, frame_rate=30)
        assert (len(reader), reader.fps, shown(reader.at([0.3, 0.1]))) == (12, 30, [9, 3])
        with pytest.raises(ClipError, match="frame_rate"):
            VideoReader(source)
    assert shown(VideoReader(picture(5))) == [5]


def test_bytes_are_never_stored_nor_taken_for_others_of_their_size(barcodes, tmp_path):
    videos = [barcodes(first=first).read_bytes() for first in (0, 100)]
    size = max(map(len, videos)) + 8
    padded = [bytearray(x + (size - len(x)).to_bytes(4) + b"free").ljust(size) for x in videos]
    readers = [VideoReader(data, index_dir=tmp_path) for data in padded]
    padded[0][:] = bytes(size)
    assert [shown(reader[1:2]) for reader in readers] == [[1], [101]]
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("source", "options", "error", "message"),
    [
        ("gone.mp4", {}, ClipError, r"gone\.mp4.*no such file"),
        (b"", {}, ClipError, "<0 bytes>.*not a video"),
        (b"kitchen.mp4", {}, ClipError, "<11 bytes>.*not a video"),
        (b"a", {"frame_rate": 30}, ValueError, "frame_rate must be None for bytes"),
        (Clip("a.mp4"), {}, TypeError, "give its path and frame_rate"),
        ("a.mp4", {"short_side": (64, 96), "size": 32}, ValueError, "short_side must be an int"),
        ("a.mp4", {"short_side": 32, "size": 64}, ValueError, "does not fit"),
        ("a.mp4", {"backend": "ffmpeg"}, ValueError, "backend must be one of"),
        ("a.mp4", {"device": "gpu"}, ValueError, "device must be"),
        ("a.mp4", {"index_dir": True}, ValueError, "index_dir must be"),
        ("a.mp4", {"timeout_s": 0}, ValueError, "timeout_s must be"),
        (CORPUS / "av1.mp4", {"short_side": 32, "size": (32, 64)}, ClipError, "does not cover"),
    ],
)
def test_bad_input_is_named_at_construction(source, options, error, message):
    with pytest.raises(error, match=message):
        VideoReader(source, **options)


def test_a_read_that_could_not_fit_in_memory_is_refused(barcodes):
    with pytest.raises(ValueError, match=r"would take \d+ GiB. Read fewer"):
        VideoReader(barcodes(), short_side=20_000)[:]


def test_damage_fails_only_the_reads_that_need_it(barcodes, tmp_path):
    remux(barcodes(), path := tmp_path / "a.mp4", ruin)
    reader = VideoReader(path)
    with pytest.raises(ClipError, match=r"a\.mp4"):
        reader[:]
    assert shown(reader[[0, -1]]) == [0, FRAMES - 1]
    assert run("inspect", path, "--decode").exit_code == 1
    with pytest.raises(ClipError, match="found it damaged"):
        VideoReader(path)[:]


@pytest.mark.needs("decord")
def test_a_named_backend_refuses_and_a_sequence_falls_back(barcodes, monkeypatch):
    with pytest.raises(ClipError, match="the codec is av1"):
        VideoReader(CORPUS / "av1.mp4", backend="decord")
    assert shown(VideoReader(CORPUS / "av1.mp4", backend=("decord", "pyav"))[:2]) == [0, 1]

    def fail(*_, **__):
        raise RuntimeError

    monkeypatch.setattr("decord.VideoReader", fail)
    assert shown(VideoReader(barcodes(), backend=("decord", "pyav"))[::-20]) == ALL[::-20]
    with pytest.raises(ClipError, match="could not be decoded by decord"):
        VideoReader(barcodes(), backend="decord")[0]


def test_a_changed_file_fails_its_old_reader_and_gets_a_new_index(barcodes, tmp_path):
    path = shutil.copy(barcodes(), tmp_path / "a.mp4")
    old = VideoReader(path)
    shutil.copy(barcodes(first=100, frames=20), path)
    with pytest.raises(ClipError, match=r"a\.mp4.*changed after.*Make a new reader"):
        old[0]
    assert shown(VideoReader(path)[-1:]) == [119]


def test_ranks_and_the_working_directory_change_nothing(barcodes, tmp_path, monkeypatch):
    for name, value in {"RANK": "1", "LOCAL_RANK": "1", "WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(barcodes().parent)
    reader = VideoReader(barcodes().name)
    monkeypatch.chdir(tmp_path)
    assert shown(reader[::9]) == ALL[::9]


def test_real_footage_is_as_ffmpeg_decodes_it():
    path = footage("carphone_distorted.mp4")
    assert difference(VideoReader(path)[::-7], decode_all(path).flip(0)[::7]) < 2


@pytest.mark.slow
@pytest.mark.parametrize("as_bytes", [False, True])
@pytest.mark.parametrize("name", EXPECTED)
def test_the_corpus_is_exact_or_refused(name, as_bytes):
    answer, source = EXPECTED[name], (CORPUS / name).read_bytes() if as_bytes else CORPUS / name
    if answer["kind"] == "broken" or "reason" in answer:
        with pytest.raises(ClipError, match=answer.get("reason", ".")):
            VideoReader(source)[:]
        return
    reader, frames = VideoReader(source), answer["frames"]
    assert (reader.height, reader.width) == (answer["height"], answer["width"])
    np.testing.assert_allclose(reader.times_s, answer["times_s"], atol=1e-3)
    step = max(len(frames) // 7, 1)
    assert shown(reader[::-step]) == frames[::-step]
    assert shown(reader.at(answer["times_s"][1::step])) == frames[1::step]
