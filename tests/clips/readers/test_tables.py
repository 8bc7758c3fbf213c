"""People's own tables and lists, as they really save them."""

import pytest
from helpers.annotations import CASES, SAMPLES
from helpers.files import touch
from helpers.videos import numbers
from hypothesis import given
from hypothesis import strategies as st

from gpuload import ClipSet, VideoLoader


def labels(clips):
    return [clip.label for clip in clips]


ABC = dict(enumerate("abc"))
CLEAN = "path,start,end,label\nday 1/a.mp4,12.5,61.125,café\nb.mp4,0,,hop on\n"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.encode("cp1252"),
        CLEAN.encode("utf-32"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("é", "e\u0301").replace("hop on", "hop\xa0on"),
        CLEAN.replace("12.5,61.125", "00:12.5,00:01:01.125"),
        CLEAN.replace("12.5,61.125", '"12,5","61,125"'),
        CLEAN.replace("\nb", "\n\ufeffpath,start,end,label\nb"),
        "sep=;\nFile;Begin;Stop;Class\nday 1/a.mp4;12,5;61,125;café\n;;;\nb.mp4;0;;hop on;\n",
        "file;start;end;class\nday 1/a.mp4;0:12,500;61,125;café\nb.mp4;0;;hop on",
        "Video,,,\nLabels, by me\n,,,\n" + CLEAN,
        ",video_path,start_s,end_s,label\n0,day 1/a.mp4,12.5,61.125,café\n1,./b.mp4,,,hop on\n",
        ' Label , File Name ,Start Time (s),END\ncafé, "day 1/a.mp4" ,12.5 s,61.125\n'
        "hop on ,'b.mp4',0,\n",
        'path start end label\n"day 1/a.mp4" 12.5 61.125 café\nb.mp4 0 "" "hop on"\n',
        '{"path": "day 1/a.mp4", "start": 12.5, "end": "1:01.125", "label": "café"}\n'
        '{"path": "b.mp4", "label": "hop on"}\n',
        '[{"path": "day 1/a.mp4", "start": 12.5, "end": 61.125, "label": "café"},\n'
        '{"path": "b.mp4", "label": "hop on"},\n]',
        '{\n  "path": "day 1/a.mp4", "start": 12.5, "end": 61.125, "label": "café"\n}\n'
        '{\n  "path": "b.mp4", "label": "hop on"\n}\n',
        '{"version": 1, "clips": [{"videoPath": "day 1/a.mp4", "startTime": 12.5, '
        '"endTime": 61.125, "label": "café"}, {"videoPath": "b.mp4", "label": "hop on"}]}',
    ],
)
def test_spellings_of_a_table_give_the_same_clips(read, tmp_path, text):
    clips = read(text)
    assert [(c.path, c.start_s, c.end_s, c.label, c.meta) for c in clips] == [
        (tmp_path / "day 1/a.mp4", 12.5, 61.125, 0, None),
        (tmp_path / "b.mp4", 0, None, 1, None),
    ]
    assert clips.classes == {0: "café", 1: "hop on"}


@pytest.mark.parametrize(
    "text",
    [
        "my day 1/a 2.mp4 3\nb.mp4 0\n",
        "Labels\n# a note\nmy day 1\\a 2.mp4\t3\n\n# another\nb.mp4   0 \n",
        "path label\n\"my day 1/a 2.mp4\" 3\n'b.mp4' 0\n",
        "my day 1/a 2.mp4,3\nb.mp4,0\n",
        '"my day 1/a 2.mp4";"3"\n;\n"b.mp4";"0"\n',
        "b 0\nmy day 1/a 2.mp4 3\n",
    ],
)
def test_spellings_of_a_list_give_the_same_clips(read, tmp_path, text):
    touch(tmp_path, "my day 1/a 2.mp4", "b.mp4", "b.jpg")
    found = {(clip.path, clip.label) for clip in read(text, missing="raise")}
    assert found == {(tmp_path / "my day 1/a 2.mp4", 3), (tmp_path / "b.mp4", 0)}


def test_a_first_row_of_an_unknown_kind_is_not_taken_for_a_title(read, tmp_path):
    touch(tmp_path, "a.rmvb", "b.mp4")
    clips = read("My videos\na.rmvb hop\nb.mp4 run\n", missing="raise")
    assert [(clip.path.name, clip.label) for clip in clips] == [("a.rmvb", 0), ("b.mp4", 1)]


def test_a_table_reaches_the_loader(read, barcodes):
    clips = read(f"video,start,end,labels\n{barcodes()},0:01,0:01.3,\"['run', 'hop']\"\n")
    (batch,) = VideoLoader(clips)
    assert (numbers(batch), batch.labels.tolist()) == ([[10, 11, 12]], [[1.0, 1.0]])


def test_columns_override_the_guess(read):
    text = "src,path,at,len,verb,noun,split\na.mp4,x,0.1,0.2,take,7,a\nb.mp4,y,1,2,put,2,b\n"
    columns = {"path": "SRC", "start_s": "at", "duration": "len", "label": ["verb", "noun"]}
    clips = read(text, columns=columns | {"subset": None})
    assert (clips[0].path.name, clips[0].start_s, clips[0].end_s) == ("a.mp4", 0.1, 0.3)
    assert labels(clips) == [{"verb": 1, "noun": 7}, {"verb": 0, "noun": 2}]
    assert clips[0].meta == {"path": "x", "split": "a"}


@pytest.mark.parametrize(
    ("cells", "classes", "expected", "names"),
    [
        (["10", "2"], None, [10, 2], {2: "2", 10: "10"}),
        (["1", "2.5"], None, [1.0, 2.5], {}),
        (["", ""], None, [None, None], {}),
        (["", ""], ["a"], [None, None], {0: "a"}),
        (["b", "a"], ["c", "b", "a"], [1, 2], {0: "c", 1: "b", 2: "a"}),
        (["1.0", "0"], ["a", "b"], [1, 0], {0: "a", 1: "b"}),
        (["7", "A"], ["A", "7"], [1, 0], {0: "A", 1: "7"}),
        (["[2]", "[]"], None, [(0.0, 0.0, 1.0), (0.0, 0.0, 0.0)], {0: "0", 1: "1", 2: "2"}),
        (["['a']", "a"], ["a", "b"], [(1.0, 0.0), (1.0, 0.0)], {0: "a", 1: "b"}),
        (["['a' 'b, c']", "['a']"], None, [(1.0, 1.0), (1.0, 0.0)], {0: "a", 1: "b, c"}),
        (["[ 0  2]", "[1 2]"], ["a", "b", "c"], [(1.0, 0.0, 1.0), (0.0, 1.0, 1.0)], ABC),
        (["3.457", "1.200"], None, [3.457, 1.2], {}),
        (["3", "1.200", "0.5"], None, [3.0, 1.2, 0.5], {}),
        (["[0.5, 1]", "[0, 1]"], None, [(0.5, 1.0), (0.0, 1.0)], {}),
    ],
)
def test_labels_become_ids_numbers_or_vectors(read, cells, classes, expected, names):
    clips = read("path,label\n" + "".join(f'a.mp4,"{cell}"\n' for cell in cells), classes=classes)
    assert (repr(labels(clips)), clips.classes) == (repr(expected), names)


def test_a_column_of_ids_is_named_by_one_of_names(read):
    clips = read("path,label,label_id\na.mp4,hop,5\nb.mp4,run,2\n")
    assert (labels(clips), clips.classes) == ([5, 2], {2: "run", 5: "hop"})


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("hop", "Hop."), "'Hop.' and 'hop' look alike"),
        (("3.0", "1"), "read as floats"),
        (("hop", "N/A"), "'N/A' looks like a missing label"),
        (("hop", "hop;run"), "'hop;run' looks like several labels"),
        (('"(1, 2)"', '"(0, 2)"'), "looks like several labels"),
    ],
)
def test_doubtful_labels_give_one_warning(read, cells, message):
    with pytest.warns(UserWarning, match=message) as caught:
        read("path,label\na.mp4,{}\nb.mp4,{}\n".format(*cells))
    assert len(caught) == 1


def test_a_path_never_means_another_video(read, tmp_path):
    touch(tmp_path, "a.mkv", "deeper/a.avi", "b.jpg", "c.mp4", "c.webm")
    with pytest.raises(FileNotFoundError, match=r"2 of 2 videos.*a\.avi, b\."):
        read("path\na.avi\nb\n", missing="raise")
    with pytest.raises(ValueError, match=r"line 2: c could be any of .*c\.mp4, .*c\.webm"):
        read("video_id\nc\n")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("Title\n\npath,start,end\n\na.mp4,2,1", {}, "line 5: the end, 1 s, is not after"),
        ('path,note,end\na.mp4,"x\ny",1\nb.mp4,z,soon', {}, "line 4: end must be a time"),
        ("path,end\na.mp4,00:00:12:10", {}, "line 2: end must be a time"),
        ("path,end\na.mp4,nan", {}, "line 2: end must be a time"),
        ('path,end\na.mp4,"1,200"', {}, "line 2: '1,200' could be 1200"),
        ("path;start;end\na.mp4;0,5;1.200", {}, "line 2: '1.200' could be 1200"),
        ("path,start,end\na.mp4,1,5,2,5", {}, "line 2: has 5 cells, and the header has 3"),
        ('path,note\na.mp4,"oops\nb.mp4,x\n', {}, "line 2: is not valid CSV.*quote"),
        ("path,label\n,1", {}, "line 2: path must name a video"),
        ("path\nhttps://example.invalid/a.mp4", {}, "line 2: .* is a URL"),
        ("path,label\na.mp4,1\nb.mp4,", {}, "line 3: has no label, but line 2"),
        ("path,label\na.mp4,1\nb.mp4,l", {}, "line 3: the label 'l' is a name, but line 2"),
        ('path,label\na.mp4,"1,2"', {}, "line 2: the label '1,2' could be one number or several"),
        ('path,label\na.mp4,"[0, 1, 0]"', {}, "line 2: the label .* must list class names"),
        ("path,label\na.mp4,3\nb.mp4,1.200", {}, "line 3: '1.200' could be 1200"),
        ("path,label\na.mp4,1.000", {"classes": ABC}, "line 2: '1.000' could be 1000"),
        ("path,label,label_id\na.mp4,hop,1.000", {}, "line 2: '1.000' could be 1000"),
        ("path,start,finish\na.mp4,1,2", {}, "line 1: has finish, but no column"),
        ("path,first_frame,last_frame\na.mp4,1,9", {}, "line 1: has first_frame, but no column"),
        ('[{"path": "a.mp4", "segment": [1, 2]}]', {}, "has segment, but no column"),
        ("path,label\na.mp4,[999999999]", {}, "too much memory"),
        ("path,label\na.mp4,hopp", {"classes": ["hop"]}, "line 2: unknown class 'hopp'.*'hop'"),
        ("path,label\na.mp4,1", {"classes": ["hop"]}, "line 2: unknown class 1"),
        ("path,label\na.mp4,0", {"classes": {"verb": ["hop"]}}, "classes= has the label heads"),
        ("path,label,class_id\na.mp4,x,1\nb.mp4,y,1", {}, "line 3: class 1 is 'y' here and 'x'"),
        ("src,kind\na.mp4,1", {}, "line 1: has no column of paths.*src, kind"),
        ("path,label\na.mp4,1", {"columns": {"end": "to"}}, "line 1: has no column to"),
        ("path,class,action\na.mp4,1,2", {}, "line 1: could have its label in class or action"),
        ("path,Label,label\na.mp4,1,2", {"columns": {"label": None}}, "2 columns named label"),
        ("path,start_frame,end_frame\na.mp4,1,9", {}, "line 1: has start_frame, but no column"),
        ("path,start,duration\na.mp4,1,9", {}, "line 1: has duration, which may be"),
        ("path,split\na.mp4,train\nb.mp4,", {"subset": "train"}, "line 3: is in no subset"),
        ("path,split\na.mp4,train", {"subset": "val"}, "has no subset 'val'.*'train'"),
        ("a.mp4,1.5,2.5,hop", {}, "line 1: .*add a header"),
        ("a.mp4,1,2.5,3", {}, "line 1: has no header"),
        ("a.mp4 1 2 3", {}, "line 1: the numbers could be a DALI row or several labels"),
        ('[\n{"path": "a.mp4"},\n{"path": 1.5}\n]', {}, "line 3: path must name a video"),
        ('[{"path": "a.mp4"}, 7]', {}, "line 1, entry 2: must be an object"),
        ('{"path": "a.mp4"}\n{"path": "b.m', {}, "line 2: is not valid JSON"),
        ('[{"path": "a.mp4"},\n', {}, "line 2: is not valid JSON"),
        ('[{"path": "a.mp4"}]\n,', {}, "line 1: is not valid JSON"),
        ("[" * 33 + "]" * 33, {}, "more than 32 levels"),
        pytest.param("[" * 100_000, {}, "more than 32 levels", id="very deep"),
        ("path,label\n", {}, "holds no clips"),
        (" \n", {}, "is empty"),
        (b"PK\x03\x04", {}, "is a workbook or an archive"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(read, text, options, message):
    with pytest.raises(ValueError, match=f"clips.csv.*{message}"):
        read(text, **options)


@pytest.mark.parametrize(
    "options",
    [{"format": "x"}, {"missing": "x"}, {"columns": {"x": "y"}}, {"classes": {"hop": 0}}],
    ids=str,
)
def test_a_wrong_option_is_named(read, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        read(CLEAN, **options)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(2049 << 20)
    with pytest.raises(ValueError, match=r"2,049 MiB.*may have 2,048"):
        ClipSet.from_file(tmp_path / "huge.csv")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "subset"), [case for case in CASES if case[0] != "hmdb51"])
@given(data=st.data())
@pytest.mark.slow
def test_a_damaged_file_gives_clips_or_an_error_that_names_it(tmp_path_factory, name, subset, data):
    text = (SAMPLES / name).read_text(encoding="utf-8")
    start = data.draw(st.integers(0, len(text)))
    junk = data.draw(st.text('",;:\n []{}-.1a\\', max_size=3))
    path = tmp_path_factory.getbasetemp() / "damaged" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text[:start] + junk + text[start + data.draw(st.integers(0, 9)) :], "utf-8")
    try:
        outcome = len(ClipSet.from_file(path, subset=subset, missing="keep")) > 0
    except ValueError as error:
        outcome = str(error).startswith(str(path))
    assert outcome
