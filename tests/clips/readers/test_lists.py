"""A list's labels are never taken for a part of its paths."""

import pytest
from helpers.files import listing, touch


@pytest.mark.parametrize(
    "line",
    [
        '"{} {}"',
        "'{} {}'",
        "“{} {}”",
        "\u2018{} {}\u2019",
        '"{}\t{}"',
        '"{},{}"',
        '"{} {}";;',
        '"""{}"" {}"',
        '"{}" "{}"',
        "“{}” {}",
        "{} {},",
    ],
)
def test_quotes_and_empty_cells_make_no_difference(read, tmp_path, line):
    rows = [("day 1/a b.mp4", 7), ("it's.avi", 0)]
    clips = read("\n".join(line.format(*row) for row in rows))
    assert (listing(clips, tmp_path), clips.classes) == (rows, {0: "0", 7: "7"})


def test_a_quoted_header_still_names_the_columns(read):
    (clip,) = read('"path,start"\n"""a, b.mp4"",3"\n')
    assert (clip.path.name, clip.start_s, clip.label) == ("a, b.mp4", 3, None)


def test_quotes_around_a_path_alone_keep_it_whole(read, tmp_path):
    names = ["a.mp4 copy.mp4", "b, 2.mp4", "take 3.mp4"]
    text = "\n".join(f'"{name}"' for name in names)
    for header in ("", '"path"\n', '"Clips, all"\n"path"\n'):
        assert listing(read(header + text), tmp_path) == [(name, None) for name in names]


@pytest.mark.parametrize("text", ['"take 1"\n"take 2"', "a.mp4|hop\nb.mp4|run"])
def test_paths_that_are_not_found_and_seem_to_hold_labels_are_warned_of(read, text):
    with pytest.warns(UserWarning, match="has no labels, and its paths.*seem to end in a label"):
        read(text, format="path_label")


def test_a_number_is_part_of_a_path_that_is_found(read, tmp_path):
    touch(tmp_path, "take 1.mp4", "take 2.mp4")
    clips = read('"take 1"\n"take 2"', format="path_label")
    assert listing(clips, tmp_path) == [("take 1.mp4", None), ("take 2.mp4", None)]


def test_an_id_with_another_cell_after_it_is_warned_of(read):
    with pytest.warns(UserWarning, match="'0,checked' looks like several labels"):
        read("a.mp4 0,checked\nb.mp4 0,checked")
