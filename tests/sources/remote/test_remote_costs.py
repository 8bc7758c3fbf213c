"""What reading from a URL costs, in requests and bytes."""

import threading

import av
import numpy as np
import pytest
from helpers import barcode
from helpers.archives import write_archive
from helpers.videos import numbers

from gpuload import Clip, VideoLoader
from gpuload.decode.pyav import PyAVBackend
from gpuload.fetch import read_ahead, requests
from gpuload.index.build import build_index
from gpuload.sources.folders import is_inside, real_path
from gpuload.sources.locations import Url
from gpuload.sources.remote import REQUESTS_IN_FLIGHT

FPS, GOP, FRAMES, PACKET_BYTES = 10, 20, 1200, 8000


@pytest.fixture(scope="module")
def padded(tmp_path_factory):
    """Writes 10 MB of video quickly, as one GOP over and over with filler in every packet."""
    folder = tmp_path_factory.mktemp("padded")
    with av.open(str(folder / "gop.mp4"), "w") as output:
        stream = output.add_stream("libx264", FPS, {"x264-params": "scenecut=0:bframes=0"})
        stream.codec_context.height, stream.codec_context.width = 96, 128
        for number in range(GOP):
            frame = av.VideoFrame.from_ndarray(barcode.draw(number, 96, 128), "rgb24")
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    filler = PACKET_BYTES.to_bytes(4) + b"\x0c".ljust(PACKET_BYTES - 1, b"\xff") + b"\x80"

    def write(name, **options):
        if (path := folder / name).exists():
            return path
        with (
            av.open(str(folder / "gop.mp4")) as source,
            av.open(str(path), "w", options=options) as to,
        ):
            stream = to.add_stream_from_template(source.streams.video[0])
            packets = [own for own in source.demux() if own.size]
            for number in range(FRAMES):
                own = packets[number % GOP]
                packet = av.Packet(bytes(own) + filler)
                packet.pts = packet.dts = number * own.duration
                packet.duration, packet.time_base = own.duration, own.time_base
                packet.is_keyframe, packet.stream = own.is_keyframe, stream
                to.mux(packet)
        return path

    return write


def indexed(clips, **options):
    len(loader := VideoLoader(clips, **{"backend": "pyav", "device": "cpu"} | options))
    return loader


def least_bytes(path, batch):
    """Those from each frame's keyframe up to it."""
    frames = (batch.times_s[0] * FPS).round().int().tolist()
    needed = {packet for frame in frames for packet in range(frame - frame % GOP, frame + 1)}
    assert numbers(batch) == [[frame % GOP for frame in frames]]
    return build_index(path).sizes[list(needed)].sum()


@pytest.mark.parametrize(
    ("archive", "end_s", "options", "count"),
    [
        (None, 33, {}, 1),
        (None, 120, {"fps": 5}, 1),
        (None, 110, {"num_frames": 5}, 5),
        *((archive, 50, {"fps": 3}, 1) for archive in (None, "a.tar", "a-stored.zip")),
    ],
)
def test_a_run_is_one_request_of_little_more_than_its_bytes(
    web, padded, archive, end_s, options, count
):
    path = padded("a.mp4")
    if archive:
        write_archive(web.root / archive, {"0.txt": b"0", "a.mp4": path.read_bytes()})
    url = web.url(f"{archive}/a.mp4") if archive else web.put("a.mp4", path)
    loader = indexed([Clip(url, 30.5, end_s)], **options)
    web.reset()
    (batch,) = loader
    assert [seen.method for seen in web.requests] == ["GET"] * count
    assert 1 <= web.bytes_sent / least_bytes(path, batch) <= 1.2


def test_wide_gaps_are_not_read_through(web, padded):
    loader = indexed([Clip(web.put("a.mp4", padded("a.mp4")), 0, 20)], fps=1)
    web.reset()
    (batch,) = loader
    assert 1 < len(web.requests) < 10
    assert web.bytes_sent <= 1.2 * least_bytes(padded("a.mp4"), batch)


def test_a_longer_run_takes_a_request_for_each_part_that_can_be_held(web, padded, monkeypatch):
    monkeypatch.setattr(requests, "MOST_HELD_BYTES", 6 << 20)
    loader = indexed([web.put("a.mp4", padded("a.mp4"))], fps=5)
    web.reset()
    (batch,) = loader
    assert len(web.requests) == 2
    assert web.bytes_sent <= 1.2 * least_bytes(padded("a.mp4"), batch)


def test_a_clip_in_a_bucket_is_one_request(s3, barcodes):
    loader = indexed([Clip(s3.put("a.mp4", barcodes()), 2, 4)])
    s3.reset()
    assert numbers(*loader) == [list(range(20, 40))]
    assert [seen.method for seen in s3.requests] == ["GET"]


@pytest.mark.parametrize("options", [{}, {"movflags": "faststart"}])
def test_indexing_an_mp4_does_not_download_it(web, padded, options):
    path = padded(f"{len(options)}.mp4", **options)
    remote, local = build_index(Url(web.put("a.mp4", path))), build_index(path)
    assert np.array_equal(remote.positions, local.positions)
    assert web.bytes_sent < path.stat().st_size / 20
    assert len(web.requests) <= 14


@pytest.mark.parametrize(
    ("name", "options"), [("a.mkv", {}), ("a.ts", {}), ("f.mp4", {"movflags": "frag_keyframe"})]
)
def test_other_containers_are_read_once_in_large_reads(web, padded, name, options):
    path = padded(name, **options)
    assert len(build_index(Url(web.put(name, path))).sizes) == FRAMES
    assert web.bytes_sent <= 1.1 * path.stat().st_size
    assert len(web.requests) <= 14


def test_many_requests_are_in_flight_with_default_options(web, barcodes):
    loader = indexed([Clip(web.put("a.mp4", barcodes()), 0, 0.1)] * 2 * REQUESTS_IN_FLIGHT)
    all_there = threading.Barrier(REQUESTS_IN_FLIGHT, timeout=60)

    def wait_for_the_others(_):
        all_there.wait()

    web.reset()
    web.fail(*[wait_for_the_others] * REQUESTS_IN_FLIGHT)
    assert [numbers(batch) for batch in loader] == [[[0]]] * 2 * REQUESTS_IN_FLIGHT
    assert not all_there.broken


def test_the_bytes_in_flight_are_bounded(web, barcodes, monkeypatch):
    size = build_index(barcodes()).sizes.sum()
    monkeypatch.setattr(read_ahead, "_BYTES_A_THREAD", 1)
    monkeypatch.setattr(read_ahead, "_REMOTE_BYTES", 3.5 * size)
    loader = indexed([web.put("a.mp4", barcodes())] * 12, num_workers=1)
    pictures, asked = PyAVBackend.pictures, []

    def counted(backend, task):
        asked.append(len(web.requests))
        return pictures(backend, task)

    monkeypatch.setattr(PyAVBackend, "pictures", counted)
    web.reset()
    assert len(list(loader)) == len(web.requests) == 12
    assert max(count - number for number, count in enumerate(asked, 1)) <= 4


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("get?id=1", "get?id=2", False),
        ("a.mp4?id=1&sig=a", "a.mp4?id=2&sig=a", False),
        ("get?token=1", "get?token=2", False),
        ("a.mp4?key=1", "a.mp4?key=2", False),
        ("a.mp4?sr=720", "a.mp4?sr=1080", False),
        ("a.mp4?versionId=1", "a.mp4", False),
        ("a.mp4?X-Amz-Date=1&X-Amz-Signature=a", "a.mp4", True),
        ("a.mp4?id=1&sr=b&se=1&sig=a", "a.mp4?id=1&sr=c&se=2&sig=b", True),
        ("a.mp4?token=1", "a.mp4?token=2", True),
        ("a.mp4", "b/../a.mp4", False),
        ("b/a.mp4", "b//a.mp4", False),
        ("a b.mp4", "a%20b.mp4", True),
    ],
)
def test_only_a_signature_is_no_part_of_a_files_identity(first, second, is_same):
    one, other = (real_path(Url(f"https://host.invalid/{name}")) for name in (first, second))
    assert (one == other) == is_same
    assert "=" not in one


def test_two_queries_are_two_videos(web, barcodes):
    for first in (0, 100):
        web.put(str(first), barcodes(first=first))
    web.fault = lambda seen: setattr(seen, "target", seen.target.partition("=")[2])
    for _ in range(2):
        loader = indexed([f"{web.url('get')}?id={first}" for first in (0, 100)], num_frames=1)
        assert [numbers(batch)[0][0] // 100 for batch in loader] == [0, 1]


@pytest.mark.parametrize(
    ("url", "is_in"),
    [
        *((f"https://a.invalid/set{rest}", True) for rest in ("", "/b/c.mp4?sig=1", "/b/../c")),
        *(
            (f"https://a.invalid/set{rest}", False)
            for rest in ("2/c", "/../c", "/%2e%2e/c", "/..\\c")
        ),
        ("http://a.invalid/set/c", False),
        ("https://a.invalid@b.invalid/set/c", False),
        ("https://a.invalid:8/set/c", False),
    ],
)
def test_what_lies_under_a_url(url, is_in):
    assert is_inside(Url(url), Url("https://A.invalid/set/")) == is_in
