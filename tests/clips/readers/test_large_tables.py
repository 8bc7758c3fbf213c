"""What lets a table of millions of rows fit: pieces, blocks and packed meta change no result."""

import copy
import dataclasses
import gc
import json
import pickle
import tracemalloc

import pytest

from gpuload import Clip, ClipSet
from gpuload.clips import manifest
from gpuload.clips.readers import tables, text
from gpuload.clips.readers.formats import manifest as manifest_reader

HEADER = "video_uid\tnarration_ind\tclip_start\tclip_end\tclip_text\ttag_noun\n"


def egoclip(rows):
    lines = (
        f"v{n // 50}\t{n}\t{n}.25\t{n + 1}\t#C C stirs pot {n} 🍳\t[{n}, 2]\n" for n in range(rows)
    )
    return HEADER + "".join(lines)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(text, "_PIECE_LETTERS", 300)
    monkeypatch.setattr(tables, "_ROWS_A_BLOCK", 3)
    monkeypatch.setattr(manifest, "_CLIPS_A_PIECE", 3)
    monkeypatch.setattr(manifest_reader, "_LINES_A_BLOCK", 3)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("rows", [1, 2, 3, 4, 60])
def test_rows_come_whole_across_pieces(read, tmp_path, rows):
    table = egoclip(rows).replace("#C C stirs pot 0 🍳", '"two\n""lines"""').replace("\n", "\r\n")
    clips = read(table.encode("utf-16"))
    for n, clip in enumerate(clips):
        said = f"#C C stirs pot {n} 🍳" if n else 'two\n"lines"'
        meta = {"narration_ind": str(n), "clip_text": said, "tag_noun": f"[{n}, 2]"}
        assert clip == Clip(tmp_path / f"v{n // 50}", n + 0.25, n + 1, meta=meta)
    assert len(clips) == rows
    clips.save(tmp_path / "m.json")
    assert len(json.loads((tmp_path / "m.json").read_text())["clips"]) == rows
    assert ClipSet.from_file(tmp_path / "m.json", missing="keep") == clips


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize(
    ("fault", "saying"),
    [(b"x", "clip_start must be a time"), (b"\xff", "is not text"), (b"1\t2", "has 7 cells")],
)
def test_a_late_fault_has_its_line(read, fault, saying):
    with pytest.raises(ValueError, match=f"line 42: {saying}"):
        read(egoclip(60).encode().replace(b"40.25", fault), encoding="utf-8")
    assert gc.isenabled()


def test_a_manifest_that_is_cut_or_joined_is_refused(read, tmp_path):
    read(egoclip(5)).save(tmp_path / "m.json")
    whole = (tmp_path / "m.json").read_text()
    for damaged in (whole[: whole.index(",\n") + 2], whole.removesuffix("]}\n"), whole * 2):
        with pytest.raises(ValueError, match=r"not valid JSON|damaged"):
            read(damaged, "m.json")
    assert len(read(json.dumps(json.loads(whole), indent=1), "m.json")) == 5


def test_meta_is_a_dict_of_the_clips_own(read):
    for copied in (copy.deepcopy, dataclasses.replace, lambda c: pickle.loads(pickle.dumps(c))):
        assert copied(read(egoclip(2))[1]).meta["narration_ind"] == "1"
    clip = read(egoclip(2))[1]
    assert type(clip.meta) is dict
    clip.meta["seen"] = True
    assert clip.meta["seen"]
    with pytest.raises(dataclasses.FrozenInstanceError):
        clip.meta = {}


def test_a_row_stays_small_when_it_is_loaded_and_saved(read, tmp_path):
    rows = 3000
    read(egoclip(rows)).save(tmp_path / "m.json")
    for name in ("clips.csv", "m.json"):
        tracemalloc.start()
        try:
            clips = ClipSet.from_file(tmp_path / name, missing="keep")
            clips.save(tmp_path / "again.json")
            held, _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        assert held / rows < 400
