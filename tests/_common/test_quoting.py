"""No error repeats a huge value, whichever argument it is given for."""

from inspect import signature

import numpy as np
import pytest

from gpuload import ArrayLoader, Clip, ClipSet, VideoLoader
from gpuload._common.quoting import brief, printable
from gpuload.nn import RecurrentAttention

TEXT = "x" * 20_000
HUGE = [TEXT, TEXT.encode(), [TEXT], {TEXT: TEXT}, ["x"] * 5_000, -(10**4_000)]
CLIPS = ClipSet(["a.mp4", "b.mp4"])
CALLS = {
    Clip: {"path": "a.mp4"},
    ClipSet: {},
    ClipSet.from_file: {"path": "clips.csv", "missing": "keep"},
    ClipSet.from_folder: {"root": "."},
    CLIPS.split: {"share": 0.5},
    CLIPS.windows: {"length_s": 1},
    CLIPS.cache: {"directory": "cache"},
    CLIPS.save: {},
    VideoLoader: {"clips": CLIPS},
    ArrayLoader: {"arrays": [np.zeros((3, 2))]},
    RecurrentAttention: {"num_classes": 3},
}


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.__name__)
def test_no_error_repeats_a_huge_argument(call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "clips.csv").write_text("path,label\na.mp4,hop\n")
    lengths = {}
    for name in signature(call).parameters:
        for number, value in enumerate(HUGE):
            try:
                call(**CALLS[call] | {name: value})
            except Exception as error:
                lengths[name, number] = len(str(error))
    assert lengths
    assert {case: length for case, length in lengths.items() if length > 1_000} == {}


def test_a_video_given_as_its_own_path_is_counted_and_not_printed():
    with pytest.raises(TypeError, match=r"str or a Path, got b'(ab){12}'\.\.\. \(2,000,000 bytes"):
        Clip(b"ab" * 1_000_000)
    with pytest.raises(TypeError, match="clips must be a sequence of clips or paths, got b'abab"):
        ClipSet(b"ab" * 1_000_000)


@pytest.mark.parametrize("value", ["a b", b"ab", -3, 0.5, None, [1, "a"], (1,), {"a": [0.5]}])
def test_an_ordinary_value_is_shown_whole(value):
    assert brief(value) == repr(value)


def test_only_what_a_terminal_obeys_is_escaped():
    assert printable("a\x1b[2J\r\n\x9b\u202e\udcff") == r"a\x1b[2J\r\n\x9b\u202e\udcff"
    assert printable(words := "émeu 動画 می\u200cرود a\\b") == words
