import gc
import io
import math
import os
import signal
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest
import stand_in
import torch
from helpers.cli import run
from helpers.indexes import builds, record_reads  # noqa: F401
from helpers.proxies import made  # noqa: F401
from helpers.servers import quick_retries, s3, s3_server, web  # noqa: F401
from helpers.videos import remux, ruin, write_barcodes
from hypothesis import settings

import gpuload
from gpuload import VideoLoader
from gpuload.decode import driver
from gpuload.offload import pool
from gpuload.sources.local_files import LocalFile

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

HAS_DRIVER = driver.find_library(driver.CUDA) is not None
USES_STAND_IN = not HAS_DRIVER and stand_in.can_be_built()
AVAILABLE = {
    "pyav": True,
    "decord": find_spec("decord") is not None,
    "dali": find_spec("nvidia") is not None and find_spec("nvidia.dali") is not None,
    "nvdec": find_spec("PyNvVideoCodec") is not None and (HAS_DRIVER or USES_STAND_IN),
    "stand-in": USES_STAND_IN,
    "cuda": torch.cuda.is_available(),
    "wheel": Path(gpuload.__file__).resolve().parents[1] != Path(__file__).resolve().parents[1],
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        needs = {name for marker in item.iter_markers("needs") for name in marker.args}
        if needs & {"cuda", "nvdec"}:
            item.add_marker("gpu")


def pytest_configure():
    """A shell starts a background job with Ctrl-C ignored, and the tests of Ctrl-C would hang."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """Many tests run the collector, which would walk through all that torch has imported."""
    gc.collect()
    gc.freeze()


def pytest_runtest_setup(item):
    """Skip what this machine cannot run, or fail it if GPULOAD_REQUIRE names it."""
    for name in (name for marker in item.iter_markers("needs") for name in marker.args):
        if not AVAILABLE[name]:
            required = name in os.environ.get("GPULOAD_REQUIRE", "").split(",")
            (pytest.fail if required else pytest.skip)(f"{name} is not available")


@pytest.fixture(scope="session", autouse=True)
def _keep_out_of_the_users_folders(tmp_path_factory):
    """In the checkout, a test's ``python -c`` would import the source and not what is installed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("cwd"))
        patch.setenv("GPULOAD_INDEX_DIR", str(tmp_path_factory.mktemp("indexes")))
        yield


@pytest.fixture(scope="session", autouse=True)
def stand_in_folder(tmp_path_factory):
    """With no real driver, the stand-in is loaded for all tests, so that their order is no matter.

    A program that a test starts has it only if this folder is its `LD_LIBRARY_PATH`.
    """
    if not USES_STAND_IN:
        return None
    folder = tmp_path_factory.mktemp("driver")
    stand_in.build(folder)
    stand_in.load(folder)
    return folder


@pytest.fixture
def offline(monkeypatch):
    """Hugging Face's libraries download nothing. The tests of hf:// need their own local Hub."""
    from huggingface_hub import constants  # It reads the variable only when it is imported.

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


@pytest.fixture
def card():
    """The stand-in's counters, from zero, and its switches."""
    gc.collect()  # An earlier test's loader may still hold decoders.
    state = stand_in.state()
    state.reset()
    yield state
    state.reset()


@pytest.fixture(autouse=True)
def _one_torch_thread(monkeypatch):
    """Tests run side by side, one to a core. Nor may one depend on what an earlier one set."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _decode_in_threads(monkeypatch):
    """Many tests count what a decoder does, which they could not see in another process.

    With GPULOAD_TEST_PROCESSES=1 every task goes to a process, and only those tests should fail.
    """
    is_forced = bool(os.environ.get("GPULOAD_TEST_PROCESSES"))
    monkeypatch.setattr(pool, "_LEAST_PACKETS", 0 if is_forced else math.inf)
    monkeypatch.setattr(pool, "_PATIENCE_S", 60)


@pytest.fixture(scope="session")
def barcodes(tmp_path_factory):
    """`write_barcodes`, with each different video written once."""
    folder = tmp_path_factory.mktemp("videos")

    @cache
    def video(codec="h264", suffix=".mp4", **options):
        return write_barcodes(folder / f"{len(os.listdir(folder))}{suffix}", codec, **options)

    return video


@pytest.fixture
def reads(monkeypatch):
    """The bytes of each read from any video's storage, as a range."""
    seen = []

    def noted(source, size=-1):
        start = source.tell()
        data = io.FileIO.read(source, size)
        seen.append(range(start, start + len(data)))
        return data

    def noted_into(source, target):
        start = source.tell()
        count = io.FileIO.readinto(source, target)
        seen.append(range(start, start + count))
        return count

    monkeypatch.setattr(LocalFile, "read", noted, raising=False)
    monkeypatch.setattr(LocalFile, "readinto", noted_into, raising=False)
    return seen


@dataclass
class Case:
    """A backend on a device, with a codec that it takes."""

    backend: str
    device: str
    codec: str
    barcodes: object

    def video(self, **options):
        return self.barcodes(self.codec, **options)

    def ruined(self, path, **options):
        """A real GPU patches up the ruined picture, so there its damage is recorded first."""
        remux(self.video(**options), path, ruin)
        is_on_gpu = self.backend == "nvdec" or (self.backend, self.device) == ("dali", "cuda")
        if is_on_gpu and HAS_DRIVER:
            assert run("inspect", path, "--decode").exit_code == 1
        return path

    def loader(self, clips, **options):
        return VideoLoader(clips, backend=self.backend, device=self.device, **options)

    def batch(self, clips, **options):
        """All the clips in one batch, on the CPU."""
        (batch,) = self.loader(clips, batch_size=len(clips), **options)
        assert batch.video.device.type == batch.mask.device.type == self.device
        return batch.to("cpu")


QUICK_CASES = {("decord", "h264"), ("pyav", "hevc"), ("dali", "vp9"), ("nvdec", "h264")}
"""Each backend and each codec at least once."""


def _case(backend, device, codec):
    marks = [pytest.mark.needs(backend, device) if device == "cuda" else pytest.mark.needs(backend)]
    if (backend, codec) not in QUICK_CASES:
        marks.append(pytest.mark.slow)
    return pytest.param((backend, device, codec), id=f"{backend}-{device}-{codec}", marks=marks)


CODECS = ("h264", "hevc", "vp9")


@pytest.fixture(
    params=[
        *(
            _case(backend, "cpu", codec)
            for backend in ("pyav", "decord", "nvdec")
            for codec in CODECS
        ),
        _case("dali", "cpu", "vp9"),
        *(_case(backend, "cuda", codec) for backend in ("dali", "nvdec") for codec in CODECS),
        _case("decord", "cuda", "h264"),
        _case("pyav", "cuda", "h264"),
    ]
)
def case(request, barcodes):
    return Case(*request.param, barcodes)
