"""Choosing a backend, and what is particular to each."""

import subprocess
import sys

import pytest
import torch
from helpers.cli import refuse, succeed
from helpers.videos import numbers
from PIL import Image

from gpuload import Clip, ClipError, VideoLoader
from gpuload.decode.dali import DaliBackend, graph


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)


@pytest.mark.slow
def test_import_loads_no_backends_library():
    modules = python("import sys, gpuload, gpuload.cli; print(*sys.modules)").stdout.split()
    assert "gpuload.decode.decord" in modules
    assert not [name for name in modules if name.startswith(("decord", "nvidia.dali", "PyNv"))]


@pytest.mark.needs("decord", "dali")
@pytest.mark.parametrize("order", ["decord,dali,pyav", "pyav,dali,decord"])
@pytest.mark.slow
def test_backends_can_be_loaded_in_any_order(barcodes, order):
    code = """
import sys, gpuload
for name in sys.argv[2].split(","):
    (batch,) = gpuload.VideoLoader([sys.argv[1]], backend=name, device="cpu")
    print(int(batch.lengths))
"""
    assert python(code, barcodes("vp9"), order).stdout.split() == ["60"] * 3


@pytest.mark.needs("decord")
def test_auto_routes_each_file_and_says_so_once(barcodes, caplog):
    files = [barcodes(), barcodes("hevc-open", first=1000), barcodes("vp9", first=2000)]
    loader = VideoLoader([Clip(path, 1.1, 1.3) for path in files], batch_size=3, device="cpu")
    for _ in range(2):
        assert numbers(*loader) == [[11, 12], [1011, 1012], [2011, 2012]]
    assert loader.describe().backends == {"decord": 2, "pyav": 1}
    assert loader.describe().reasons["pyav"] == {
        "decord does not take a file when it has open GOPs or intra refresh": 1
    }
    (sentence,) = caplog.messages
    assert sentence.startswith(
        "gpuload decodes with decord for 2 files and pyav for 1 file, because"
    )
    assert "open GOPs" in sentence


@pytest.mark.needs("decord")
def test_the_notice_gives_each_reason_once(barcodes, tmp_path, caplog):
    pictures = [tmp_path / f"a.{suffix}" for suffix in ("jpg", "png", "bmp")]
    for path in pictures:
        Image.new("RGB", (8, 8)).save(path)
    len(VideoLoader([*pictures, barcodes("hevc-open")], device="cpu"))
    (sentence,) = caplog.messages
    assert sentence.endswith(
        ", and decord does not take a file when it has open GOPs or intra refresh, "
        "or it is a still picture."
    )


def test_auto_takes_pyav_where_there_is_no_decord(barcodes, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "decord", None)
    assert numbers(*VideoLoader([Clip(barcodes(), 0, 0.2)], device="cpu")) == [[0, 1]]
    assert "pyav for 1 file" in caplog.text
    assert "decord cannot be imported" in caplog.text


@pytest.mark.parametrize(
    ("backend", "module", "advice"),
    [
        ("decord", "decord", "pip install decord"),
        ("dali", "nvidia.dali", "`cuda1[23]` extra"),
        ("nvdec", "PyNvVideoCodec", "`nvdec` extra"),
    ],
)
def test_a_missing_backend_says_what_to_install(barcodes, monkeypatch, backend, module, advice):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(RuntimeError, match=advice):
        len(VideoLoader([barcodes()], backend=backend))


@pytest.mark.parametrize(
    ("backend", "codec", "reason"),
    [
        pytest.param("decord", "h264-open", "open GOPs", marks=pytest.mark.needs("decord")),
        pytest.param("dali", "h264", "only with device='cuda'", marks=pytest.mark.needs("dali")),
    ],
)
def test_a_named_backend_refuses_what_it_could_misread(barcodes, backend, codec, reason):
    with pytest.raises(ClipError, match=f"{reason}.*backend='auto'"):
        len(VideoLoader([barcodes(codec)], backend=backend, device="cpu"))


@pytest.mark.needs("decord")
def test_a_list_is_tried_in_order_for_each_file(barcodes, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "PyNvVideoCodec", None)
    clips = [Clip(barcodes(codec), 0, 0.2) for codec in ("h264", "hevc-open")]

    def backends(*names):
        loader = VideoLoader(clips, batch_size=2, backend=list(names), device="cpu")
        assert numbers(*loader) == [[0, 1]] * 2
        return loader.describe().backends

    assert backends("pyav", "decord") == backends("pyav") == {"pyav": 2}
    assert backends("nvdec", "decord", "pyav") == {"decord": 1, "pyav": 1}
    assert "PyNvVideoCodec is not installed" in caplog.text
    with pytest.raises(ClipError, match=r"`nvdec` extra.*open GOPs"):
        backends("nvdec", "decord")


def test_a_list_of_which_none_can_run_gives_every_reason(barcodes, monkeypatch):
    for module in ("decord", "PyNvVideoCodec"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(RuntimeError, match=r"`nvdec` extra.*pip install decord"):
        len(VideoLoader([barcodes()], backend=("nvdec", "decord")))
    refuse("inspect", barcodes(), "--backend=nvdec,decord", saying="--backend nvdec,decord cannot")
    refuse("inspect", barcodes(), "--backend=auto,pyav", saying="'auto' in a list")
    refuse("inspect", barcodes(), "--backend=pyav,opencv", saying="'opencv' is not one of")
    assert "pyav: 1" in succeed("inspect", barcodes(), "--backend=nvdec,pyav")


@pytest.mark.needs("dali", "nvdec")
def test_two_gpu_backends_share_the_cap_and_no_file(barcodes, monkeypatch):
    monkeypatch.setattr(DaliBackend, "admit", lambda self, _: setattr(self, "uses_gpu", True))
    cap, files = 200 << 20, [barcodes("vp9"), barcodes("hevc-open")]
    options = {"batch_size": 64, "num_workers": 8, "max_decode_bytes": cap, "device": "cpu"}
    loader = VideoLoader(files * 32, backend=("dali", "nvdec", "pyav"), **options)
    assert loader.describe().backends == {"dali": 1, "nvdec": 1}
    assert cap * 0.9 < loader.describe().decode_bytes <= cap
    routes = loader._opened.router.routes.values()
    assert [[own.name for own in route.backends] for route in routes] == [
        ["dali", "pyav"],
        ["nvdec", "pyav"],
    ]


def test_a_missing_gpu_is_explained(barcodes):
    with pytest.raises(RuntimeError, match="Use device='cpu'"):
        len(VideoLoader([barcodes()], device=f"cuda:{torch.cuda.device_count()}"))


@pytest.mark.needs("dali")
def test_the_gpu_graph_builds_and_keeps_frames_on_the_gpu():
    pipeline = graph.build_pipeline("mixed", device_id=None, max_samples=4, threads=2)
    serialised = pipeline.serialize()
    assert b"decoders__Video" in serialised
    devices = {getattr(op._op, "schema_name", None): op._op.device for op in pipeline._ops}
    assert devices["decoders__Video"] == "mixed"
    for name in ("Slice", "Resize", "CoordTransform", "SequenceRearrange", "Transpose", "Pad"):
        assert devices[name] == "gpu"


@pytest.mark.needs("dali")
def test_a_batch_is_dalis_own_output_with_no_copy(barcodes, monkeypatch):
    from nvidia.dali import Pipeline

    addresses, run = [], Pipeline.run

    def watched(self, **inputs):
        outputs = run(self, **inputs)
        addresses.append(outputs[0][0].data_ptr())
        return outputs

    clips = [Clip(barcodes("vp9"), 0, end_s) for end_s in (0.2, 0.5)]
    loader = VideoLoader(clips, size=64, batch_size=2, backend="dali", device="cpu")
    len(loader)
    monkeypatch.setattr(Pipeline, "run", watched)
    (batch,) = loader
    assert addresses == [batch.video.data_ptr()]
