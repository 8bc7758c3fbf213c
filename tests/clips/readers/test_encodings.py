"""Names come out as they were typed, however the file was saved."""

import json
import shutil

import pytest
from helpers.cli import refuse, succeed

from gpuload import Clip, ClipSet

LAYOUTS = {
    "table": ("path,label\n", "v{n}.mp4,{name}\n"),
    "spreadsheet": ("path;start;end;label\r\n", "videos/clip_{n:04}.mp4;{n},5;9999,25;{name}\r\n"),
    "list": ("", "clips/v{n}.avi {name}\n"),
    "JSON Lines": ("", '{{"path": "v{n}.mp4", "label": "{name}"}}\n'),
}
POLISH = ["łódź", "żółć"]


def written(names, layout="table"):
    header, row = LAYOUTS[layout]
    return header + "".join(row.format(n=n, name=name) for n, name in enumerate(names))


def names_of(clips):
    return [clips.classes[clip.label] for clip in clips]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ["ходьба", "прыжок", "открыть дверь"]),
        ("shift_jis", ["走る", "ジャンプ", "ドアを開ける"]),
        ("gbk", ["跑步", "游泳", "打篮球"]),
        ("cp1252", ["baño", "niño", "déjà vu"]),
    ],
)
def test_a_few_words_are_enough_wherever_they_stand(read, layout, encoding, names):
    for column in (names, names * 50, ["hop"] * 2000 + names):
        assert names_of(read(written(column, layout).encode(encoding))) == column


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "name",
    ["café", "niño", "garçon", "à", "Öl", "süß", "gå", "don\u2019t", "“hop”", "90°", "£ coin"],
)
def test_one_western_letter_or_mark_is_windows_1252(read, layout, name):
    assert names_of(read(written([name, "hop"], layout).encode("cp1252"))) == [name, "hop"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_accent_at_the_very_end_of_a_large_file_is_seen(read, encoding):
    text = "path,note,label\n" + f"a.mp4,{'x' * 1000},hop\n" * 1000 + "b.mp4,,café"
    assert read(text.encode(encoding)).classes == {0: "café", 1: "hop"}


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le"]
)
@pytest.mark.parametrize("names", [["a"], ["é", "ходьба", "跑步", "🏃"]], ids=["ASCII", "mixed"])
def test_unicode_is_read_with_or_without_a_mark_and_when_joined(read, encoding, names):
    data = written(names * 20, "spreadsheet").encode(encoding)
    assert names_of(read(data)) == names * 20
    assert names_of(read(data + data)) == names * 40


@pytest.mark.parametrize("path", ["BMX/é.mp4", "ID3/a.mp4", "GIF89a.mp4", "+AGE-.mp4"])
def test_a_path_is_not_taken_for_a_signature(read, tmp_path, path):
    assert list(read(f"{path} 1\n\x1a".encode("cp1252"))) == [Clip(tmp_path / path, label=1)]


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1250", POLISH),
        ("cp949", ["달리기", "수영"]),
        ("cp932", ["テニス", "サッカー", "バスケットボール"]),
        ("gbk", ["学习"]),  # These bytes are valid UTF-8 too.
        ("iso2022_jp", ["走る"]),  # These are all below 128.
    ],
)
def test_the_option_settles_the_rest(read, encoding, names):
    assert names_of(read(written(names).encode(encoding), encoding=encoding)) == names


@pytest.mark.parametrize(
    ("of_table", "of_classes", "name"),
    [
        ("cp1250", "cp1250", "łódź"),
        ("cp1250", "utf-8", "łódź"),
        ("cp1250", "utf-16", "łódź"),
        ("utf-16", "utf-8", "łódź"),
        ("utf-16", "ascii", "boat"),
    ],
)
def test_the_option_reaches_a_class_file_unless_it_is_unicode(
    read, tmp_path, of_table, of_classes, name
):
    (tmp_path / "Charades_v1_classes.txt").write_bytes(f"c000 {name}\n".encode(of_classes))
    table = "id,scene,actions,length\nA,żółć,c000 1 2,9\n"
    clips = read(table.encode(of_table), encoding=of_table)
    assert (clips.classes, clips[0].meta["scene"]) == ({0: name}, "żółć")


def test_the_option_reaches_each_list_of_hmdb51(tmp_path):
    (tmp_path / "row_test_split1.txt").write_bytes("łódź.avi 1\n".encode("cp1250"))
    (clip,) = ClipSet.from_file(tmp_path, encoding="cp1250", missing="keep")
    assert clip.path == tmp_path / "row/łódź.avi"


def test_a_manifest_is_read_whatever_the_option_says(read, tmp_path):
    clips = read(written(POLISH))
    clips.save(tmp_path / "clips.json")
    assert ClipSet.from_file(tmp_path / "clips.json", encoding="utf-16", missing="keep") == clips


@pytest.mark.parametrize("encoding", ["klingon", "hex", "", 1252])
def test_a_wrong_name_is_refused_even_if_the_file_is_ascii(read, encoding):
    with pytest.raises(ValueError, match=rf"clips\.csv: encoding must be .*, got {encoding!r}"):
        read(written(["hop"]), encoding=encoding)


@pytest.mark.parametrize(
    ("data", "encoding", "message"),
    [
        (b"path\n\xc3\xa9.mp4\n\xe9.mp4\n", "utf-8", "line 3: .* as utf-8"),
        (b"\xef\xbb\xbfpath\na\n\xe9.mp4\n", "utf-8-sig", "line 3: .* as utf-8-sig"),
        (b"path\r\x81.mp4\r", "cp1252", "line 2: .* as cp1252"),
        ("path\na.mp4\nb.mp4".encode("utf-16")[:-1], None, "line 3: .* as utf-16"),
        (bytes(range(256)), None, "line 1: is not text"),
    ],
)
def test_bytes_that_are_no_text_are_named_with_their_line(read, data, encoding, message):
    with pytest.raises(ValueError, match=rf"clips\.csv, {message}.* with encoding=\."):
        read(data, encoding=encoding)


@pytest.mark.parametrize("source", ["data", "data/metadata.csv"])
def test_the_commands_take_the_option(barcodes, tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    shutil.copy(barcodes(), "data/a.mp4")
    (tmp_path / "data/metadata.csv").write_bytes("file_name,label\na.mp4,łódź\n".encode("cp1250"))
    report = json.loads(succeed("inspect", source, "--encoding", "cp1250", "--json"))
    assert [entry["name"] for entry in report["classes"]["label"]] == ["łódź"]
    refuse("inspect", source, "--encoding", "utf-8", saying="line 2: .* with --encoding")
    refuse("inspect", "data/a.mp4", "--encoding", "utf-8", saying="is for annotation files")


def test_a_guessed_code_page_is_announced_and_nothing_else_is(read, caplog):
    text = written(["ходьба", "прыжок", "открыть дверь"])
    read(text.encode())
    read(text.encode("utf-16"))
    read(text.encode("cp1251"), encoding="cp1251")
    assert not caplog.messages
    read(text.encode("cp1251"))
    (notice,) = caplog.messages
    assert "clips.csv as cp1251" in notice
