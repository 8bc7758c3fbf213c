"""Choosing a backend, and what is particular to each."""

import subprocess
import sys

import pytest
import torch
from helpers.videos import numbers
from PIL import Image

from gpuload import Clip, ClipError, VideoLoader
from gpuload.decode.dali import graph


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)


@pytest.mark.slow
def test_import_loads_neither_dali_nor_decord():
    modules = python("import sys, gpuload, gpuload.cli; print(*sys.modules)").stdout.split()
    assert "gpuload.decode.decord" in modules
    assert not [name for name in modules if name.startswith(("decord", "nvidia.dali"))]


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
        ", and decord does not take a file when it is a still picture, "
        "or it has open GOPs or intra refresh."
    )


def test_auto_takes_pyav_where_there_is_no_decord(barcodes, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "decord", None)
    assert numbers(*VideoLoader([Clip(barcodes(), 0, 0.2)], device="cpu")) == [[0, 1]]
    assert "pyav for 1 file" in caplog.text
    assert "decord cannot be imported" in caplog.text


@pytest.mark.parametrize(
    ("backend", "module", "advice"),
    [("decord", "decord", "pip install decord"), ("dali", "nvidia.dali", "`cuda1[23]` extra")],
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
    for name in ("Resize", "CoordTransform", "SequenceRearrange", "Transpose", "Pad"):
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
