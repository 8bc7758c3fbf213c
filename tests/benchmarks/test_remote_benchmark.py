"""The benchmark of URLs runs."""

import sys

import pytest
from click.testing import CliRunner
from helpers.paths import ROOT


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark runs on Linux")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.slow
def test_the_remote_benchmark_counts_one_request_a_clip(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from remote import main

    options = ["--tiny", "--rounds=1", "--delay-s=0", "--no-peers", f"--data={tmp_path}"]
    settings = dict.fromkeys(["no_proxy", "AWS_EC2_METADATA_DISABLED"], "")
    result = CliRunner().invoke(main, options, env=settings, catch_exceptions=False)
    rows = [line.split(" | ") for line in result.stdout.splitlines() if "://" in line]
    assert [(row[0], row[3]) for row in rows] == [
        ("| gpuload, http://", "1.00"),
        ("| gpuload, s3://", "1.00"),
    ]
