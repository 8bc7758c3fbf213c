"""Errors and warnings keep the options that they name as data, for a command to show as flags."""

import pytest
from helpers.files import touch

from gpuload import ClipSet
from gpuload._common.messages import Option
from gpuload.clips.errors import message_of


def options_of(error):
    parts = message_of(error).parts
    return [(part.name, part.value) for part in parts if isinstance(part, Option)]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("a.mp4 1\nb.mp4 2", {"missing": "raise"}, [("root", None), ("missing", "skip")]),
        ("path,split\na.mp4,train\nb.mp4,val", {}, [("subset", None)]),
        ("path\na.mp4", {"subset": "val"}, [("subset", None)]),
        ("a.mp4 1 2 3", {}, [("format", "dali"), ("format", "path_label")]),
        ("{src},kind\na.mp4,1", {}, [("columns", {"path": "..."})]),
        ("path,start,length\na.mp4,1,2", {}, [("columns", {"duration": "length"})]),
        ("path,label,label_id\na.mp4,{x},1\nb.mp4,y,1", {}, [("columns", {"label": "label_id"})]),
        ("path,label\na.mp4,{root=}", {"classes": ["hop"]}, [("classes", None)]),
        (b"path\n\xff", {"encoding": "utf-8"}, [("encoding", None)]),
        (
            "a.mp4",
            {"format": "dali", "columns": {"end": None}},
            [("format", "dali"), ("format", None), ("columns", None)],
        ),
    ],
)
def test_an_error_keeps_its_options(read, tmp_path, text, options, expected):
    touch(tmp_path, "a.mp4")
    with pytest.raises((ValueError, FileNotFoundError)) as caught:
        read(text, "{format=}.csv", **options)
    assert options_of(caught.value) == expected


def test_a_warning_keeps_its_options(read):
    with pytest.warns(UserWarning, match="list both in classes=") as caught:
        read("path,label\na.mp4,hop\nb.mp4,Hop\n")
    assert options_of(caught[0].message) == [("classes", None)]


def test_an_empty_folder_names_the_option_for_pictures(tmp_path):
    with pytest.raises(ValueError, match="pass images=True") as caught:
        ClipSet.from_folder(tmp_path)
    assert options_of(caught.value) == [("images", True)]
