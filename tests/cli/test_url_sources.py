"""The commands take URLs and archives, and show no secret."""

import json
import sys

import pytest
from helpers.archives import write_zip
from helpers.cli import refuse, run, succeed
from helpers.videos import write_barcodes

SECRET = "s3cr3t-s3cr3t"
TABLE = b"path,label\na.mp4,hop\nb.mp4,spin\n"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "a.mp4"
    write_barcodes(path, "h264", frames=8)
    return {"a.mp4": path.read_bytes(), "b.mp4": path.read_bytes(), "t.csv": TABLE}


@pytest.fixture
def table(web, files, tmp_path, monkeypatch):
    """A table beside its videos, which only a token opens."""
    monkeypatch.chdir(tmp_path)
    for name, data in files.items():
        web.put(f"v/{name}", data)
    web.fault = lambda seen: None if "token=s3cr3t" in seen.target else 403
    return f"{web.url('v/t.csv')}?token={SECRET}"


def test_inspect_takes_any_source(web, table, files):
    write_zip(web.root / "v.zip", files)
    remote = [table.replace("v/t.csv", name) for name in ("v/t.csv", "v", "v.zip", "v.zip/t.csv")]
    local = [[web.root / "v.zip/t.csv"], [web.root / "v/t.csv", "--root", web.root / "v.zip"]]
    for source in [*([url] for url in remote), *local, [web.root / "v/t.csv", "--root", remote[1]]]:
        assert succeed("inspect", *source).startswith("2 clips in 2 files")
    assert succeed("inspect", table.replace("t.csv", "a.mp4")).startswith("1 clip in 1 file")


def test_a_report_tells_urls_apart_and_shows_no_secret(web, table, tmp_path):
    web.put("broken.mp4", b"no video")
    urls = [web.url("get") + "?id=1", web.url("get") + "?id=2", web.url("broken.mp4") + "?v=1"]
    (tmp_path / "urls.txt").write_text("".join(f"{url}&token={SECRET}\n" for url in urls))
    refuse("inspect", "urls.txt", saying="pass --allow-urls")
    assert "s3cr3t" not in run("inspect", "urls.txt", "--allow-urls").output
    result = run("inspect", "urls.txt", "--allow-urls", "--json")
    report = json.loads(result.stdout)
    assert [entry["path"] for entry in report["missing"] + report["broken"]] == urls
    assert "s3cr3t" not in result.output


def test_mistakes_show_no_secret(web, table):
    for arguments in ([table, table], [table, "--fps", table], [table.replace("t.csv", "x.csv")]):
        result = run("inspect", *arguments)
        assert result.exit_code
        assert "s3cr3t" not in result.output
    refuse("inspect", web.url("v/t.csv"), saying="access was refused")


def test_a_missing_extra_is_named(monkeypatch, s3):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "another-dummy-key")
    monkeypatch.setitem(sys.modules, "gpuload.sources.remote.s3", None)
    refuse("inspect", s3.url("t.csv"), saying=r"gpuload\[s3\]")


def test_an_output_cannot_be_a_url(web, table, tmp_path):
    for command in (["preview", table, "-o"], ["train", table, "-o"], ["cache", table]):
        refuse(*command, web.url("out.png"), saying="is a URL")
    refuse("index", table, "-o", web.url("out"), saying="is a URL")
    refuse("doctor", "--report", web.url("out.md"), saying="is a URL")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*share 2 videos")
def test_a_run_resumes_under_a_new_token(table, tmp_path):
    def train(source, *more):
        small = ["--size=32", "--epochs=2", "--batch-size=2", "--hidden-size=8", "--glimpse-size=8"]
        result = run("train", source, "--validation", source, "-o", "run", *small, *more)
        assert result.exit_code == 0, result.output
        return result.output

    said = train(table, "--stop-after-steps=1") + train(f"{table}-new", "--resume")
    assert "Resuming after step 1" in said
    said += succeed("preview", table) + succeed("bench", table, "--clips=2", "--size=32")
    assert "s3cr3t" not in said
    assert b"s3cr3t" not in (tmp_path / "run/checkpoint.pt").read_bytes()
