"""A server's faults are tried again or raised. They never give a wrong frame, or a bad clip."""

import logging
import os
import pickle
import signal
import sys
import threading
import traceback
from email.utils import formatdate
from pathlib import Path
from time import time

import pytest
from helpers.servers import closed_port, point_aws_at
from helpers.videos import FRAMES, numbers
from upath import UPath

from gpuload import Clip, ClipError, VideoLoader
from gpuload._common.errors import StorageError
from gpuload.sources.files import open_source, version_of
from gpuload.sources.locations import Url
from gpuload.sources.remote import base, failures, objects

pytestmark = pytest.mark.usefixtures("quick_retries")

SECRET = "s3cr3t%2Fvalue"
WHOLE = [list(range(FRAMES))]
PASSING = [429, 500, 502, 503, 504, 408, "drop", "cut", "short"]


@pytest.fixture(autouse=True)
def _small_first_read(monkeypatch):
    """The test videos would fit in it whole."""
    monkeypatch.setattr(objects, "FIRST_BYTES", 1000)


@pytest.fixture
def url(web, barcodes):
    """It has a password and a signature."""
    plain = web.put("a.mp4", barcodes()).replace("://", f"://me:{SECRET}@")
    return f"{plain}?X-Amz-Signature={SECRET}"


def loader_of(url, count=1, **options):
    return VideoLoader([url] * count, backend="pyav", device="cpu", **options)


def assert_has_no_secret(error, caplog):
    told, seen = [*traceback.format_exception(error), caplog.text], [error]
    for own in seen:  # Those that a traceback hides are looked at too.
        told += [str(own), repr(own), repr(vars(own))]
        seen += filter(None, {own.__cause__, own.__context__})
    assert "s3cr3t" not in "".join(told)


@pytest.mark.parametrize("fault", PASSING)
def test_every_request_may_fail_twice(web, url, fault):
    tries = {}

    def twice(seen):
        tries[seen.headers["range"]] = tries.get(seen.headers["range"], 0) + 1
        return fault if tries[seen.headers["range"]] % 3 else None

    web.fault = twice
    assert numbers(*loader_of(url)) == WHOLE


@pytest.mark.parametrize("stated", ["7", "date"])
def test_retry_after_is_heeded(web, url, monkeypatch, stated):
    waits = []
    monkeypatch.setattr(failures, "pause", waits.append)
    web.fail((429, {"Retry-After": formatdate(time() + 8, usegmt=True) if stated != "7" else 7}))
    assert version_of(Url(url)).size
    assert len(waits) == 1
    assert 0 < waits[0] <= 8
    assert stated == "date" or waits[0] >= 7


def test_a_server_that_serves_other_requests_may_put_one_off_for_longer(web, url, monkeypatch):
    monkeypatch.setattr(failures, "pause", lambda _: version_of(Url(web.url("a.mp4"))))
    refusals = [429] * 20
    web.fault = lambda seen: refusals.pop() if refusals and "?" in seen.target else None
    assert version_of(Url(url)).size
    assert not refusals


FATAL = [
    (401, "access was refused"),
    (403, "access was refused"),
    ("page", "a web page in place of the file"),
    (400, "answered 400"),
    (408, "failed 8 times"),
    ("ignore range", "ignores Range"),
    ("shifted", "other bytes"),
    ("gzip", "Content-Encoding: gzip"),
    (429, "429"),
    (503, "503"),
    ("cut", "broke"),
    ("drop", "broke"),
]
LASTING = [
    (500, "500"),
    ("short", "in place of"),
]


@pytest.mark.parametrize(
    ("fault", "said", "is_indexed"),
    [
        *((*own, True) for own in FATAL + LASTING),
        *((*own, False) for own in FATAL[1::2] + LASTING[::2]),
    ],
)
def test_a_lasting_fault_is_the_storages(web, url, caplog, fault, said, is_indexed):
    caplog.set_level(logging.DEBUG)
    is_skippable = is_indexed and (fault, said) in LASTING
    loader = loader_of(url, on_error="raise" if is_skippable else "skip")
    if is_indexed:
        len(loader)
    web.fault = fault
    with pytest.raises(OSError, match=f"a.mp4.*{said}") as caught:
        list(loader)
    assert_has_no_secret(caught.value, caplog)
    web.fault = None
    assert numbers(*loader) == WHOLE


def test_a_closed_port_is_the_storages_fault(caplog, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with closed_port() as held, pytest.raises(OSError, match="cannot connect") as caught:
        list(
            loader_of(f"http://127.0.0.1:{held.getsockname()[1]}/a.mp4?t={SECRET}", on_error="skip")
        )
    assert_has_no_secret(caught.value, caplog)


def test_a_missing_object_is_a_bad_clip(web, url):
    with pytest.warns(UserWarning, match="b.mp4.*no such file") as warned:
        (batch,) = VideoLoader([url, url.replace("a.mp4", "b.mp4")], batch_size=2, on_error="skip")
    assert numbers(batch) == WHOLE
    assert "s3cr3t" not in str([str(own.message) for own in warned])


@pytest.mark.parametrize("suffix", [".mp4", ".ts"])
def test_an_object_that_changed_to_the_same_size_gives_no_frame(web, barcodes, suffix):
    first, second = (barcodes(suffix=suffix, first=first).read_bytes() for first in (0, 100))
    size = max(len(first), len(second))
    url = web.put(f"a{suffix}", first.ljust(size, b"\0") if suffix == ".mp4" else first)
    len(loader := loader_of(url))
    web.put(f"a{suffix}", second.ljust(size, b"\0") if suffix == ".mp4" else second)
    with pytest.raises(ClipError, match="changed"):
        list(loader)
    assert numbers(*loader_of(url)) == [list(range(100, 100 + FRAMES))]


def test_an_object_that_changes_while_it_is_open_is_not_a_bad_file(web):
    with open_source(Url(web.put("a.mp4", bytes(200_000)))) as file:
        web.put("a.mp4", bytes(200_000))
        with pytest.raises(StorageError, match="changed while"), file.borrowed() as reader:
            reader.read_at(150_000, 1)


def test_with_no_tag_an_earlier_runs_index_is_not_trusted(web, url, monkeypatch):
    web.fault = "no tag"
    assert numbers(*loader_of(url)) == WHOLE
    before = version_of(Url(url))
    monkeypatch.setattr(base, "_THIS_RUN", 1)
    assert version_of(Url(url)) != before


@pytest.mark.parametrize(("is_indexed", "workers"), [(False, 2), (True, 2), (True, 0)])
def test_a_stall_times_out(web, url, caplog, is_indexed, workers):
    loader = loader_of(url, 2, on_error="skip", timeout_s=0.2, num_workers=workers)
    if is_indexed:
        len(loader)
    before, web.fault = set(threading.enumerate()), "stall"
    with pytest.raises(TimeoutError, match=r"a\.mp4: reading it.*its server") as caught:
        list(loader)
    assert_has_no_secret(caught.value, caplog)
    for thread in set(threading.enumerate()) - before:
        if thread.name == "gpuload":
            thread.join(30)
            assert not thread.is_alive()


def test_a_silent_connection_is_given_up_for_another(web, barcodes, monkeypatch):
    monkeypatch.setattr(base, "SILENCE_S", 0.2)
    url = UPath(web.put("a.mp4", barcodes()), headers={"X-Key": SECRET})
    web.fail("stall")
    assert numbers(*loader_of(url)) == WHOLE
    assert {seen.headers["x-key"] for seen in web.requests} == {SECRET}


def test_a_proxy_and_netrc_come_from_the_environment(web, tmp_path, monkeypatch):
    web.put("a.mp4", b"abc")
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password word")
    for name, value in {
        "http_proxy": web.url(),
        "NETRC": tmp_path / "netrc",
        "no_proxy": "",
    }.items():
        monkeypatch.setenv(name, str(value))
    with closed_port() as held:
        url = f"http://127.0.0.1:{held.getsockname()[1]}/a.mp4"
        assert version_of(Url(url, {"headers": {"X-Client": "new"}})).size == 3
    assert web.requests[0].target == url
    assert web.requests[0].headers["authorization"] == "Basic bWU6d29yZA=="


def test_ctrl_c_ends_the_wait_for_a_server(web, url):
    len(loader := loader_of(url))
    web.fault = lambda _: os.kill(os.getpid(), signal.SIGINT) or "stall"
    with pytest.raises(KeyboardInterrupt):
        list(loader)
    web.fault = None
    assert numbers(*loader) == WHOLE


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_used_loader_works_after_a_fork_and_after_pickling(url, s3, barcodes):
    loader = VideoLoader([url, s3.put("a.mp4", barcodes())], backend="pyav", device="cpu")

    def is_right(own):
        return [numbers(batch) for batch in own] == [WHOLE] * 2

    assert is_right(loader)
    if not (child := os.fork()):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        try:
            os._exit(not is_right(loader))
        finally:
            os._exit(1)
    assert is_right(loader)
    assert os.waitpid(child, 0)[1] == 0
    assert is_right(pickle.loads(pickle.dumps(loader)))


def test_no_secret_is_stored_and_a_new_signature_finds_the_index(web, url, tmp_path):
    loader = loader_of(url, index_dir=tmp_path)
    list(loader)
    assert web.requests[0].target == f"/a.mp4?X-Amz-Signature={SECRET}"
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert stored
    assert "s3cr3t" not in f"{stored} {loader.describe()} {loader.state_dict()} {Clip(url)!r}"
    web.reset()
    len(loader_of(f"{url}2", index_dir=tmp_path))
    assert web.bytes_sent == 1


def test_s3_is_tried_again_and_checked_too(web, barcodes, monkeypatch, caplog):
    """A plain web server answers S3's reads, and can fail them."""
    point_aws_at(web.url(), monkeypatch)
    web.put("bucket/a.mp4", barcodes())
    loader = loader_of("s3://bucket/a.mp4", 2, on_error="skip")
    len(loader)
    for fault in PASSING:
        web.fail(fault, fault)
        assert [numbers(batch) for batch in loader] == [WHOLE] * 2
    for web.fault, said in [(403, "refused"), ("ignore range", "Range"), ("gzip", "gzip")]:
        with pytest.raises(OSError, match=said):
            list(loader)


def test_a_upath_brings_its_credentials_and_a_signed_url_needs_none(s3, barcodes, monkeypatch):
    url = s3.put("a b+é.mp4", barcodes())
    asked = {"Bucket": s3.name, "Key": "a b+é.mp4"}
    signed = s3.client.generate_presigned_url("get_object", asked)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    with pytest.raises(OSError, match="no AWS credentials"):
        list(loader_of(url, on_error="skip"))
    for own in (UPath(url, key="other", secret=SECRET, endpoint_url=s3.endpoint), signed):
        assert numbers(*loader_of(own)) == WHOLE


@pytest.mark.parametrize(
    ("scheme", "module", "library", "extra"),
    [
        ("http", "web", "aiohttp", "http"),
        ("s3", "s3", "s3fs", "s3"),
        ("gs", "gcs", "gcsfs.core", "gcs"),
        ("hf", "hub", "huggingface_hub", "hf"),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, scheme, module, library, extra):
    monkeypatch.delitem(sys.modules, f"gpuload.sources.remote.{module}", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    url = Url(f"{scheme}://127.0.0.1/a.mp4", {"unused": Path()})
    with pytest.raises(ImportError, match=rf"pip install 'gpuload\[{extra}\]'"):
        list(loader_of(url, on_error="skip"))


def test_an_unknown_scheme_and_a_chain_are_refused(web):
    with pytest.raises(ValueError, match="knows no htp://"):
        list(loader_of("htp://127.0.0.1/a.mp4"))
    with pytest.raises(ValueError, match="chained URL") as caught:
        list(loader_of(f"zip://a.mp4::{web.url('a.zip')}?sig={SECRET}"))
    assert "s3cr3t" not in str(caught.value)
    assert not web.requests
