"""Each dataset's own files give the clips that `annotations/expected.json` lists."""

import json
import os
import shutil
import warnings
from pathlib import Path

import pytest
from click.testing import CliRunner
from helpers.annotations import CASES, EXPECTED, SAMPLES
from helpers.files import listing, touch

from gpuload import ClipSet


def download(name, root):
    return touch(root, *(clip["video"] for clip in EXPECTED[name]["clips"]))


def check(clips, expected, root):
    spans = [(clip.path.relative_to(root).as_posix(), clip.start_s, clip.end_s) for clip in clips]
    assert spans == [(clip["video"], clip["start_s"], clip["end_s"]) for clip in expected]
    for clip, labels in zip(clips, (clip["labels"] for clip in expected), strict=True):
        if "verb" in labels:
            assert clip.label == {"verb": labels["verb_class"], "noun": labels["noun_class"]}
            assert all(clips.classes[head][n] == labels[head] for head, n in clip.label.items())
        elif "label_ids" in labels:
            assert clip.label == tuple(float(n in labels["label_ids"]) for n in range(6))
        elif labels:
            assert clip.label == labels.get("label_id", clip.label)
            assert clips.classes[clip.label] == str(labels.get("label", clip.label))
        else:
            assert clip.label is None
        assert "text" not in labels or clip.meta["text"] == labels["text"]


@pytest.mark.parametrize(("name", "subset"), CASES)
@pytest.mark.parametrize("named", [False, True], ids=["guessed", "named"])
def test_a_sample_gives_its_clips(tmp_path, name, subset, named):
    sample, root = EXPECTED[name], download(name, tmp_path)
    format = sample["format"] if named or "multi" in name else None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        clips = ClipSet.from_file(SAMPLES / name, root=root, subset=subset, format=format)
    check(clips, [clip for clip in sample["clips"] if clip.get("subset") == subset], root)
    assert len(caught) == ("not_clips" in sample and subset is None)
    clips.save(tmp_path / "clips.json")
    assert ClipSet.from_file(tmp_path / "clips.json") == clips


def test_class_folders_give_their_clips(tmp_path):
    touch(tmp_path, *(SAMPLES / "class_folders/tree.txt").read_text().splitlines())
    check(ClipSet.from_folder(tmp_path), EXPECTED["class_folders/tree.txt"]["clips"], tmp_path)


def with_title(text):
    return text if text.startswith(("{", "[")) else f"Exported from my notes\n\n{text}"


RESAVED = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-be"),
    "Windows-1252, CRLF": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "empty rows": lambda text: text.replace("\n", "\n \n").encode(),
    "title": lambda text: with_title(text).encode(),
}


@pytest.mark.filterwarnings("ignore:.*left out")
@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_resaved_samples_give_the_same_clips(tmp_path, resave):
    copy = shutil.copytree(SAMPLES, tmp_path / "copy")
    for path in copy.glob("*/*"):
        path.write_bytes(resave(path.read_text(encoding="utf-8")))
    for name, subset in CASES:
        format = "path_label" if "multi" in name else None
        options = {"root": tmp_path / "root", "subset": subset, "missing": "keep", "format": format}
        clean = ClipSet.from_file(SAMPLES / name, **options)
        assert ClipSet.from_file(copy / name, **options) == clean


@pytest.mark.filterwarnings("ignore:.*left out")
def test_samples_with_every_line_in_quotes_give_the_same_clips(tmp_path):
    copy = shutil.copytree(SAMPLES, tmp_path / "copy")
    for path in [*copy.glob("*/*.csv"), *copy.glob("*/*.txt")]:
        rows = path.read_text(encoding="utf-8").replace('"', '""').splitlines()
        path.write_text("".join(f'"{row}"\n' for row in rows), encoding="utf-8")
    for name, subset in CASES:
        format = "path_label" if "multi" in name else None
        options = {"root": tmp_path / "root", "subset": subset, "missing": "keep", "format": format}
        clean = ClipSet.from_file(SAMPLES / name, **options)
        assert ClipSet.from_file(copy / name, **options) == clean


EPIC = "epic100/EPIC_100_train.csv"
KINETICS = "kinetics/kinetics-400_val.csv"
SSV2 = "ssv2/something-something-v2-validation.json"
CHARADES = "charades/Charades_v1_train.csv"
ACTIVITYNET = "activitynet/activity_net.v1-3.min.json"


def rewritten(name, folder, old="", new="", *, to=None):
    target = folder / (to or Path(name).name)
    target.write_text((SAMPLES / name).read_text().replace(old, new))
    return target


@pytest.mark.parametrize(
    ("name", "video"),
    [
        (EPIC, "P90_01.MP4"),
        (EPIC, "videos/test/P90/P90_01.MP4"),
        (EPIC, "EPIC-KITCHENS/P90/videos/P90_01.mp4"),
        (KINETICS, "ddddDDDD004_001205_001215.mp4"),
        (KINETICS, "val/rolling_hoop_game/ddddDDDD004_001205_001215.mkv"),
        (SSV2, "20bn-something-something-v2/900002.mp4"),
        (SSV2, "900002.webm.mp4"),
        ("ucf101/trainlist01.txt", "UCF-101/Kiteing/v_Kiteing_g09_c01.avi.mp4"),
        ("path_label/train.csv", "spin/b01.avi.mp4"),
        ("path_label/train.csv", "spin/b01.AVI"),
    ],
)
def test_a_partial_download_in_any_layout_keeps_its_class_ids(tmp_path, name, video):
    touch(tmp_path, video, f"._{Path(video).name}", f"__MACOSX/{video}", ".DS_Store")
    with pytest.warns(UserWarning, match="cannot be found") as caught:
        clips = ClipSet.from_file(SAMPLES / name, root=tmp_path, missing="skip")
    assert [warning.filename for warning in caught] == [__file__]
    assert {clip.path for clip in clips} == {tmp_path / video}
    whole = ClipSet.from_file(SAMPLES / name, root=tmp_path, missing="keep")
    assert clips == whole.filter(lambda clip: clip.path.exists())


def test_missing_videos_are_counted_in_one_error(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"2 of 2 videos.*Check root=\."):
        ClipSet.from_epic(SAMPLES / EPIC, root=tmp_path, missing="skip")
    touch(tmp_path, "P91_101.MP4")
    with pytest.raises(FileNotFoundError, match=r"1 of 2 videos, with 4 clips.*P90_01.*'skip'"):
        ClipSet.from_epic(SAMPLES / EPIC, root=tmp_path)


def test_each_folder_is_listed_once(tmp_path, monkeypatch):
    download("path_label/train.csv", tmp_path)
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(folder) or scandir(folder))
    ClipSet.from_file(SAMPLES / "path_label/train.csv", root=tmp_path)
    assert sorted(map(Path, listed)) == [tmp_path, tmp_path / "hop", tmp_path / "spin"]


@pytest.mark.parametrize("other", ["900002.mp4", "cache/900002.webm.mp4"])
def test_a_second_copy_of_a_video_is_reported(tmp_path, other):
    touch(download(SSV2, tmp_path), other)
    with pytest.warns(UserWarning, match=rf"1 video more than once.*900002.webm, not .*{other}"):
        assert ClipSet.from_file(SAMPLES / SSV2, root=tmp_path)[1].path == tmp_path / "900002.webm"


@pytest.mark.parametrize("names", [("a/P90_01.MP4", "b/P90_01.MP4"), ("P90_01.avi", "P90_01.mkv")])
def test_two_copies_with_equal_claims_are_refused(tmp_path, names):
    with pytest.raises(ValueError, match=rf"line 2: .*could be any of .*{names[0]}, .*{names[1]}"):
        ClipSet.from_epic(SAMPLES / EPIC, root=touch(tmp_path, *names))


def test_epic_keeps_its_other_columns_and_takes_names_from_its_class_files(tmp_path):
    verbs = "".join(f'{n},verb {n},"[]"\n' for n in range(97))
    (tmp_path / "EPIC_100_verb_classes.csv").write_text(f"id,key,instances\n{verbs}")
    clips = ClipSet.from_epic(rewritten(EPIC, tmp_path), missing="keep")
    assert (clips.num_classes, clips.classes["verb"][9]) == ({"verb": 97, "noun": 296}, "verb 9")
    assert clips[1].meta.items() >= {"narration_id": "P90_01_1", "verb": "tip-into"}.items()


def test_epic_validation_may_have_a_class_that_training_lacks(tmp_path):
    train = ClipSet.from_epic(SAMPLES / EPIC, missing="keep")
    path = rewritten(EPIC, tmp_path, "lift,0,teapot,17", "raise,0,pot,18")
    val = ClipSet.from_epic(path, classes=train.classes, missing="keep")
    assert (val[0].label, val.num_classes) == ({"verb": 0, "noun": 18}, train.num_classes)
    assert (train + val).classes["verb"][0] == "lift"


def test_charades_counts_its_bad_rows_in_one_warning(tmp_path):
    path = rewritten(CHARADES, tmp_path, "c092 3.10 7.20", "c092 8.83 9.00")
    with pytest.warns(UserWarning, match="3 annotations.*line 2: c092.*line 3.*line 4") as caught:
        assert [clip.label for clip in ClipSet.from_file(path, missing="keep")] == [7, 156]
    assert len(caught) == 1


def test_charades_gives_whole_videos_with_many_labels():
    clips = ClipSet.from_file(SAMPLES / CHARADES, format="charades_multilabel", missing="keep")
    hot = [[n for n, value in enumerate(clip.label) if value] for clip in clips]
    assert (hot, clips.num_classes, clips[0].end_s) == ([[7, 92], [], [0, 156]], 157, None)


def test_subsets_of_one_file_share_their_classes():
    train, val, test = (
        ClipSet.from_file(SAMPLES / ACTIVITYNET, subset=subset, missing="keep")
        for subset in ("train", "val", "test")
    )
    assert train.classes == val.classes == test.classes
    assert [(c.path.name, c.end_s, c.label) for c in test] == [("v_ddddDDDD004.mp4", None, None)]


def test_activitynet_as_mmaction2_writes_it(tmp_path):
    videos = {"v_abc": {"annotations": [{"segment": [1, 2], "label": "hop"}]}}
    (touch(tmp_path, "v_abc.mkv") / "gt.json").write_text(json.dumps(videos))
    (clip,) = ClipSet.from_file(tmp_path / "gt.json")
    assert (clip.path.name, clip.start_s, clip.end_s, clip.label) == ("v_abc.mkv", 1, 2, 0)


def test_hmdb51_is_read_by_fold_or_by_list(tmp_path):
    lists = shutil.copytree(SAMPLES / "hmdb51", tmp_path / "lists")
    (lists / "nod_test_split2.txt").write_text("a.avi 1 \nb.avi 2 \n")
    (clip,) = ClipSet.from_file(lists, subset="test2", missing="keep")
    assert (clip.path, clip.label) == (lists / "nod/b.avi", 1)
    (same,) = ClipSet.from_file(lists / "nod_test_split2.txt", subset="test", missing="keep")
    assert same == clip


def test_ucf101_videos_listed_from_0_are_not_renumbered(tmp_path):
    rewritten("ucf101/classInd.txt", tmp_path)
    (tmp_path / "mine.txt").write_text("Kiteing/v_Kiteing_g09_c01.avi 1\n")
    renamed = rewritten("ucf101/trainlist01.txt", tmp_path, to="theirs.txt")
    assert ClipSet.from_file(tmp_path / "mine.txt", missing="keep")[0].label == 1
    assert ClipSet.from_file(renamed, missing="keep")[2].label == 1


def test_hugging_face_paths_start_at_the_metadata(tmp_path):
    folder = download("videofolder_csv/metadata.csv", tmp_path / "train")
    path = rewritten("videofolder_csv/metadata.csv", folder)
    assert ClipSet.from_file(path, root=tmp_path) == ClipSet.from_file(folder)
    (folder / "metadata.jsonl").write_text('{"view_file_names": ["k1.mp4", "k2.mp4"], "label": 3}')
    clips = ClipSet.from_file(folder / "metadata.jsonl")
    assert listing(clips, folder) == [("k1.mp4", 3), ("k2.mp4", 3)]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        (EPIC, "00:00:03.75", "00:00:01.00", "line 3: the end, 1 s, is not after the start"),
        (EPIC, "00:01:01.05", "00:61:01.05", "line 4: start_timestamp must be a time"),
        (EPIC, "dry,14", "dry,", "line 4: has no verb, but line 2 has"),
        (EPIC, "dry,14", "dry,x", "line 4: verb_class must be a whole number"),
        (EPIC, "noun_class,", "nc,", "line 1: has no column noun_class"),
        (EPIC, "stop_timestamp", "stop", "line 1: has no column stop_timestamp"),
        (EPIC, "95,['quince'],[295]\n", "", "line 6: has 13 cells, and the header has 15"),
        (EPIC, "narration,", "path,", "line 1: is like EPIC-Kitchens, but has path too"),
        (KINETICS, "is_cc", "path", "line 1: is like Kinetics, but has path too"),
        (KINETICS, "36,46,val", "36,46,train", "mixes subsets.*'train' .1., 'val' .3."),
        (CHARADES, "c007 0.00", "c007", "line 2: an action must be like"),
        (ACTIVITYNET, "[0, 6.02]", "[0]", "video v_ccCCCC003: an annotation needs a segment"),
        (ACTIVITYNET, '"-bbb_BBB002"', '"aaaaAAAA001"', "has the key 'aaaaAAAA001' twice"),
        (SSV2, "", "", "needs something-something-v2-labels.json beside it"),
        ("ucf101/testlist01.txt", "", "", "needs classInd.txt beside it"),
        ("ucf101/trainlist01.txt", "avi 2", "avi 1", "line 3: Kiteing cannot be class 1"),
        ("hmdb51/nod_test_split1.txt", "avi 2", "avi 3", "line 1: must be a video and then 1"),
        ("path_label/multi_label.txt", "", "", "line 1: .*format='dali'.*format='path_label'"),
        ("dali/file_list.txt", "3 6", "3 -1", "line 4: a negative time"),
        ("videofolder_csv/metadata.csv", "text", "end", "format='table'.*format='videofolder'"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(tmp_path, name, old, new, message):
    with pytest.raises(ValueError, match=f"{Path(name).name}.*{message}"):
        ClipSet.from_file(rewritten(name, tmp_path, old, new), missing="keep")


def test_a_datasets_own_ids_are_never_renumbered():
    with pytest.raises(ValueError, match="classes= and the file disagree"):
        ClipSet.from_file(SAMPLES / "ucf101/testlist01.txt", classes=["Kiteing"], missing="keep")


def test_the_reading_benchmark_reads_every_row(monkeypatch):
    monkeypatch.syspath_prepend(SAMPLES.parents[1] / "benchmarks")
    from reading import main

    result = CliRunner().invoke(main, ["--rows=50", "--rounds=1"], catch_exceptions=False)
    assert result.stdout.count("| 50 |") == 3
