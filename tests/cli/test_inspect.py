import json
import os
import shutil

import pytest
import torch
from helpers.cli import refuse, run, succeed
from helpers.paths import CORPUS
from helpers.videos import numbers, remux, ruin

from gpuload import Clip, ClipError, ClipSet, VideoLoader


def report(*arguments):
    result = run("inspect", *arguments, "--json")
    found = json.loads(result.stdout)
    assert result.exit_code == (not found["ok"])
    return found


@pytest.fixture
def table(barcodes, tmp_path):
    """Writes a table of clips in a.mp4 and b.mp4, which last 6 s."""
    shutil.copy(barcodes(), tmp_path / "a.mp4")
    shutil.copy(barcodes("vp9", height=240, width=160), tmp_path / "b.mp4")

    def write(*rows):
        (tmp_path / "clips.csv").write_text("\n".join(["path,start,end,label", *rows]))
        return tmp_path / "clips.csv"

    return write


def test_a_good_set_is_described(table):
    source = table("a.mp4,0.1,4.1,cat", "a.mp4,5,9,dog", "b.mp4,0,0.3,cat")
    found = report(source, "--fps", 10)
    assert (found["format_version"], found["ok"], found["decoded"]) == (1, True, False)
    assert (found["clips"], found["files"], found["codecs"]) == (3, 2, {"h264": 1, "vp9": 1})
    assert found["classes"] == {
        "label": [{"id": 0, "name": "cat", "clips": 2}, {"id": 1, "name": "dog", "clips": 1}]
    }
    assert [(size["height"], size["width"]) for size in found["sizes"]] == [(144, 192), (240, 160)]
    lengths = found["lengths"]
    assert [(row["from_s"], row["clips"]) for row in lengths["histogram"]] == [
        *[(0, 1), (0.5, 0), (1, 1), (2, 0), (4, 1)]
    ]
    assert lengths["total_s"] == pytest.approx(5.3)
    described = VideoLoader(ClipSet.from_file(source), fps=10).describe()
    assert (lengths["frames"], lengths["clamped"]) == (described.frames, 1) == (53, 1)
    assert found["backends"] == described.reasons
    text = succeed("inspect", source)
    for words in ("3 clips in 2 files", "4 to 8 s", "240x160", "activations", "--decode"):
        assert words in text


def test_everything_wrong_is_named(table, tmp_path):
    shutil.copy(CORPUS / "broken_text.mp4", tmp_path / "text.mp4")
    shutil.copy(CORPUS / "broken_truncated.mkv", tmp_path / "short.mkv")
    rows = ["a.mp4,0,1,x", "a.mp4,7,8,x", "text.mp4,0,1,x", "short.mkv,0,1,x"]
    source = table(*rows, *(f"gone{n}.mp4,0,1,x" for n in range(30)), "gone0.mp4,1,2,x")
    found = report(source)
    assert found["missing"][0] == {"path": str(tmp_path / "gone0.mp4"), "clips": 2}
    assert [os.path.basename(entry["path"]) for entry in found["broken"]] == [
        "short.mkv",
        "text.mp4",
    ]
    (late,) = found["bad_clips"]
    assert late["index"] == 1
    assert "past the end" in late["reason"]
    text = run("inspect", source).stdout
    named = [entry["path"] in text for entry in found["broken"] + found["missing"]]
    assert named == [True] * 12 + [False] * 20
    assert "Missing files: 30, with 31 clips" in text
    assert "and 20 more, which --json lists" in text
    assert "only the 2 of 35 clips that can be read" in text
    refuse("inspect", source, saying="30 missing files and 2 unusable files and 1 bad clip")


@pytest.mark.filterwarnings("default")
def test_missing_videos_can_be_left_out_of_the_report(table):
    source = table("a.mp4,0,1,x", "gone.mp4,0,1,x")
    refuse("inspect", source, saying="1 missing file. Check --root, or pass --missing skip")
    refuse("inspect", source, "--missing", "raise", saying="1 of 2 videos.*cannot be found")
    found = report(source, "--missing", "skip")
    assert (found["ok"], found["clips"], found["missing"]) == (True, 1, [])


@pytest.mark.parametrize("flags", [[], ["--decode"]])
def test_a_set_with_no_good_file_is_reported(tmp_path, flags):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "link.mp4").symlink_to("nowhere")
    found = report(tmp_path, *flags)
    assert (found["lengths"], found["budget"], found["backends"]) == (None, None, {})
    assert (len(found["broken"]), len(found["missing"])) == (1, 1)
    assert "the file is empty" in run("inspect", tmp_path, *flags).stdout


def test_decoding_finds_what_indexing_cannot(barcodes, tmp_path):
    shutil.copy(barcodes(), tmp_path / "good.mp4")
    remux(barcodes(), tmp_path / "bad.mp4", ruin)
    assert report(tmp_path)["ok"]
    (bad,) = report(tmp_path, "--decode")["broken"]
    assert bad["path"] == str(tmp_path / "bad.mp4")


def test_every_backend_refuses_the_damage_that_decoding_has_found(case, tmp_path, monkeypatch):
    def ruin_two(number, packet):
        return ruin(19, packet) if number in (13, 49) else None

    monkeypatch.setenv("GPULOAD_INDEX_DIR", str(tmp_path / "indexes"))
    path = remux(case.video(), tmp_path / "a.mp4", ruin_two)
    assert not report(path, "--decode")["ok"]
    for start_s in (2.1, 5.7):
        with pytest.raises(ClipError, match="`gpuload inspect --decode` found it damaged at"):
            case.batch([Clip(path, start_s, start_s + 0.1)])
    good = case.batch([Clip(path, 0, 1.3), Clip(path, 2.4, 4.8)])
    assert numbers(good) == [list(range(13)), list(range(24, 48))]
    assert not report(path, "--decode")["ok"]

    shutil.copy(case.video(), path)
    assert numbers(case.batch([path])) == [list(range(60))]


@pytest.mark.parametrize(("dtype", "prefetch"), [("uint8", 2), ("float16", 0), ("float32", 5)])
def test_the_budget_is_the_largest_that_fits(barcodes, dtype, prefetch):
    flags = ["--size", "32x48", "--dtype", dtype, "--prefetch", prefetch, "--device", "cpu"]
    budget = report(barcodes(), "--memory", "2MiB", *flags)["budget"]["frame_budget"]

    def peak_bytes(budget):
        return (
            VideoLoader(
                [Clip(barcodes(), 0, 0.1)] * 1000,
                size=(32, 48),
                dtype=getattr(torch, dtype),
                prefetch=prefetch,
                frame_budget=budget,
                device="cpu",
            )
            .describe()
            .peak_bytes
        )

    assert peak_bytes(budget) <= 2 << 20 < peak_bytes(budget + 1)


def test_the_budget_allows_for_mixed_shapes_and_may_be_none(table):
    source = table("a.mp4,0,1,x", "b.mp4,0,1,x")
    budget = report(source, "--memory", "3MB", "--device", "cpu")["budget"]
    assert (budget["height"], budget["width"]) == (240, 192)
    assert (budget["frame_budget"], budget["overlong"]) == (5, 2)
    assert "No frame_budget fits" in succeed("inspect", source, "--memory", "1kB")
    refuse("inspect", source, "--memory", "8", saying="not like 500MB")


def test_every_kind_of_label_is_counted(barcodes, tmp_path):
    labels = [{"verb": 3, "tags": [1.0, 0.0, 1.0], "age": 0.5}] * 2
    ClipSet(Clip(barcodes(), label=label) for label in labels).save(tmp_path / "clips.json")
    classes = report(tmp_path / "clips.json")["classes"]
    counts = {
        head: {e["id"]: e["clips"] for e in own if e["clips"]} for head, own in classes.items()
    }
    assert counts == {"verb": {3: 2}, "tags": {0: 2, 2: 2}}


def test_columns_can_be_named_repeated_or_left_out(table, tmp_path):
    (tmp_path / "odd.csv").write_text("film,start,end,x,y\na.mp4,1,2,cut,bread\n")
    found = report(tmp_path / "odd.csv", "--columns", "path=film,label=x,label=y,end=")
    assert [own[0]["name"] for own in found["classes"].values()] == ["cut", "bread"]
    assert found["lengths"]["total_s"] == pytest.approx(5)


def test_a_name_that_is_not_utf8_is_printed(tmp_path):
    try:
        (tmp_path / os.fsdecode(b"caf\xe9.mp4")).touch()
    except (OSError, UnicodeError):
        pytest.skip("this file system has no such names")
    assert r"caf\udce9.mp4: the file is empty" in run("inspect", tmp_path).stdout
