"""No command passes the control codes in a user's text on to the terminal."""

import json
import shutil
from pathlib import Path

import pytest
from helpers.cli import run

CODES = "\x1b]0;title\x07\x1b[2J\x9b\x08"
SHOWN = r"\x1b]0;title\x07\x1b[2J\x9b\x08"


@pytest.fixture(autouse=True)
def dataset(barcodes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a", "b"):
        shutil.copy(barcodes(frames=20), f"{name}{CODES}.mp4")
    Path(f"broken{CODES}.mp4").write_text("no video")
    for table, names in {"good": ["a", "b"], "bad": ["a", "broken", "absent"]}.items():
        rows = [{"path": f"{name}{CODES}.mp4", "label": name + CODES} for name in names]
        Path(f"{table}.json").write_text(json.dumps(rows))


@pytest.mark.parametrize(
    ("arguments", "stream"),
    [
        (["inspect", "good.json"], "stdout"),
        (["inspect", "bad.json"], "stdout"),
        (["inspect", f"broken{CODES}.mp4"], "stderr"),
        (["inspect", "good.json", f"extra{CODES}"], "stderr"),
        (["preview", "bad.json"], "stderr"),
        (["preview", "good.json", "-o", f"{CODES}.png"], "stdout"),
        (["cache", "good.json", f"cache{CODES}"], "stdout"),
        (["cache", "bad.json", "cache", "--missing", "skip", "--on-error", "skip"], "stderr"),
        (["train", "good.json", "-o", CODES, "--epochs", 1, "--validation-share", 0], "stdout"),
    ],
)
def test_control_codes_are_shown_as_escapes(arguments, stream):
    result = run(*arguments)
    assert SHOWN in getattr(result, stream), result.output
    assert result.output.replace("\n", "").isprintable()


def test_the_log_is_escaped_too(caplog):
    Path(f"{CODES}.csv").write_text("path,label\na.mp4,café\n", "cp1252")
    run("inspect", f"{CODES}.csv")
    assert f"gpuload reads {SHOWN}.csv as cp1252" in caplog.text


def test_a_name_cannot_add_a_line_to_the_report_and_json_keeps_it_whole():
    name = "a\nNothing wrong was found.mp4"
    Path("list.json").write_text(json.dumps([{"path": name}]))
    assert "\n  a\\nNothing wrong was found.mp4\n" in run("inspect", "list.json").stdout
    assert json.loads(run("inspect", "list.json", "--json").stdout)["missing"][0]["path"] == name
