"""`gpuload predict`, against the model run by hand."""

import csv
import json
import shutil
from pathlib import Path

import pytest
import torch
from helpers.cli import refuse, run, succeed
from helpers.paths import CORPUS, STORED
from helpers.processes import on_ranks
from helpers.videos import remux, ruin, write_barcodes
from programs import predicting

from gpuload import Clip, ClipSet, VideoLoader
from gpuload.nn import RecurrentAttention
from gpuload.predict.options import loader_options
from gpuload.train.scoring import mean_average_precision

pytestmark = pytest.mark.filterwarnings("ignore:.*are thinned evenly")

RELEASED = STORED / "format-1.checkpoint.pt"
LOADING = {"fps": 5.0, "max_frames": 4, "size": 16, "batch_size": 3}
PETS = {0: "cat", 1: "dog", 2: "émeu"}
KITCHEN = {head: {n: f"{head[0]}{n}" for n in range(7)} for head in ("verb", "noun")}
EPIC = "narration_id,video_id,start_timestamp,stop_timestamp,verb,verb_class,noun,noun_class\n"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return write_barcodes(tmp_path_factory.mktemp("video") / "v.mp4", "h264", height=48, width=64)


@pytest.fixture(autouse=True)
def _videos(original, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("v.mp4", "P01_01.MP4", "pets/dog/0.mp4", "pets/émeu/0.mp4", "pets/émeu/1.mp4"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(original, name)


def checkpoint(classes, multi_label=False, **loading):
    """Write `model.pt`, with weights large enough for clips to differ, and return its model."""
    sizes = {h: len(x) for h, x in classes.items()} if 0 not in classes else len(classes)
    if isinstance(sizes, dict) and multi_label is False:
        multi_label = dict.fromkeys(sizes, False)
    options = {"num_classes": sizes, "glimpse_size": 4, "scales": 3, "hidden_size": 8}
    torch.manual_seed(0)
    model = RecurrentAttention(**options).eval()
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    parts = {"model_options": options, "model": model.state_dict(), "classes": classes}
    parts |= {"multi_label": multi_label, "loader_options": LOADING | loading}
    torch.save(torch.load(RELEASED) | parts, "model.pt")
    return model


def manifest(label, count=7, classes=None):
    clips = [Clip("v.mp4", n / 5, (n + 1 + n * n % 5) / 5, label(n)) for n in range(count)]
    (clips := ClipSet(clips, classes=classes)).save("clips.json")
    return clips


def epic(rows):
    lines = [f"P01_01_{n},P01_01,{n / 5},{n / 5 + 1},{row}\n" for n, row in enumerate(rows)]
    Path("epic.csv").write_text(EPIC + "".join(lines))
    return "epic.csv"


def words(source="clips.json", *flags, output="out.json", saved="model.pt"):
    return ["predict", saved, source, "-o", output, "--device", "cpu", *flags]


def predicted(*arguments, **options):
    succeed(*words(*arguments, **options))
    return json.loads(Path("out.json").read_text(encoding="utf-8"))


def table(path="out.csv"):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@torch.no_grad()
def logits_of(model, clips, **options):
    options = LOADING | {"batch_size": len(clips), "device": "cpu"} | options
    (batch,) = VideoLoader(clips, **options)
    return model(batch.video, batch.mask, batch.sizes).logits


def assert_ranked(found, head, expected, top=5):
    best = expected.topk(min(top, expected.shape[1]))
    guesses = [clip["predictions"][head] for clip in found["clips"]]
    chances = torch.tensor([[own["probability"] for own in row] for row in guesses])
    torch.testing.assert_close(chances, best.values)
    assert len(chances.unique(dim=0)) > 1 or len(chances) == 1
    if head != "action":
        assert [[own["id"] for own in row] for row in guesses] == best.indices.tolist()


def test_epics_verbs_nouns_and_actions():
    model = checkpoint(KITCHEN)
    clips = ClipSet.from_epic(epic(["v0,0,n0,0"] * 6), root=".")
    chances = {head: own.softmax(1) for head, own in logits_of(model, clips).items()}
    chances["action"] = (chances["verb"][:, :, None] * chances["noun"][:, None]).flatten(1)
    actions = chances["action"].argsort(1, descending=True)[range(6), [0, 0, 1, 4, 5, 48]]
    truths = {"verb": actions // 7, "noun": actions % 7, "action": actions}
    source = epic(f"v{n // 7},{n // 7},n{n % 7},{n % 7}" for n in actions.tolist())

    found = predicted(source, "--top", 2)
    for head, own in chances.items():
        assert_ranked(found, head, own, 2)
        ranks = (own > own[range(6), truths[head], None]).sum(1)
        shares = {f"top-{n}": (ranks < n).double().mean().item() for n in (1, 5)}
        assert found["scores"][head] == shares | {"clips": 6}
    printed = succeed(*words(source, output="out.csv"))
    assert "action: top-1 33.3%, top-5 66.7% of 6 clips\n" in printed
    first, (verb, noun) = table()[0], divmod(int(actions[0]), 7)
    assert [row["narration_id"] for row in table()] == [f"P01_01_{n}" for n in range(6)]
    assert first["action_1"] == first["true_action"] == f"v{verb} n{noun}"
    assert first["action_1_id"] == first["true_action_id"] == f"[{verb}, {noun}]"
    assert (first["verb"], first["verb_1"], first["error"]) == (f"v{verb}", f"v{verb}", "")


def test_views_are_averaged_and_chunks_equal_whole_clips():
    model, clips = checkpoint(PETS), manifest(lambda n: None)
    each = logits_of(model, clips, views=(1, 3)).softmax(1).unflatten(0, (7, 3))
    assert_ranked(predicted("clips.json", "--views", "1x3"), "label", each.mean(1))
    whole = logits_of(model, clips, max_frames=None).softmax(1)
    assert_ranked(predicted("clips.json", "--chunk-frames", 2), "label", whole)
    checkpoint(PETS, max_frames=None, chunk_frames=2)
    assert_ranked(found := predicted(), "label", whole)
    assert found["scores"] == found["clips"][0]["truth"] == {}
    other = logits_of(model, clips, max_frames=None, size=None).softmax(1)
    assert_ranked(predicted("clips.json", "--size", "whole"), "label", other)


@pytest.mark.parametrize(
    ("trained", "given", "expected"),
    [
        ({"fps": 4, "max_frames": 8}, {"num_frames": 2}, {}),
        ({"fps": 4, "num_frames": 8}, {"num_frames": 2}, {"fps": 4}),
        ({"stride": 4, "num_frames": 8}, {"fps": 2}, {"num_frames": 8}),
        ({"frame_budget": 64, "max_frames": 8}, {"chunk_frames": 2}, {"batch_size": 32}),
        ({"frame_budget": 64}, {"views": (2, 3)}, {"frame_budget": 384}),
        ({"batch_size": 32, "chunk_frames": 8}, {"views": 3}, {"batch_size": 10}),
        ({"batch_size": 2, "chunk_frames": 8}, {"views": 1}, {"batch_size": 2, "chunk_frames": 8}),
    ],
)
def test_a_flag_drops_what_it_competes_with(trained, given, expected):
    assert loader_options(trained, given) == expected | given


def test_a_multi_label_head_beside_one_with_unlabelled_clips():
    classes = {"pet": PETS, "tags": {0: "wet", 1: "loud"}}
    model = checkpoint(classes, {"pet": False, "tags": True})
    tags = [[n % 2.0, float(n < 2)] for n in range(7)]
    clips = manifest(lambda n: {"pet": n % 3 if n else -100, "tags": tags[n]}, classes=classes)
    logits, found = logits_of(model, clips), predicted()
    assert_ranked(found, "tags", logits["tags"].sigmoid())
    precision = mean_average_precision(logits["tags"], torch.tensor(tags).bool())
    assert found["scores"]["tags"] == {"mAP": precision, "clips": 7}
    assert found["scores"]["pet"]["clips"] == 6
    assert_ranked(predicted("clips.json", "--no-labels"), "tags", logits["tags"].sigmoid())
    succeed(*words(output="out.csv"))
    cells = [(row["true_pet"], row["true_tags"]) for row in table()[:3]]
    assert cells == [("", '["loud"]'), ("dog", '["wet", "loud"]'), ("émeu", "[]")]


@pytest.mark.slow
def test_it_agrees_with_the_trainer_whose_checkpoint_says_what_is_multi_label():
    manifest(lambda n: {"id": n % 3, "tags": [n % 2.0, 1.0]})
    small = ["--size", 16, "--glimpse-size", 2, "--hidden-size", 8, "--epochs", 1]
    small += ["--chunk-frames", 2, "--batch-size", 3, "--short-side", "16-20", "--fps-jitter"]
    succeed("train", "clips.json", "--validation", "clips.json", "-o", "run", *small)
    saved = torch.load("run/checkpoint.pt")
    assert saved.pop("multi_label") == {"id": False, "tags": True}
    found, figures = predicted(saved="run/checkpoint.pt"), saved["history"][0]["validation"]
    assert found["scores"]["id"]["top-1"] == figures["id"]["accuracy"]
    assert found["scores"]["tags"] == figures["tags"]

    torch.save(saved, "model.pt")  # As the first release wrote it.
    unlabelled = predicted("clips.json", "--no-labels")["clips"]
    assert unlabelled == [clip | {"truth": {}} for clip in found["clips"]]
    torch.save(saved | {"history": []}, "model.pt")
    assert predicted() == found


def test_the_releases_checkpoint_gives_the_stored_files():
    shutil.copy(CORPUS / "h264_plain.mp4", "plain.mp4")
    Path("list.csv").write_text("path,end,label,take\nplain.mp4,0.5,b,007\nabsent.mp4,,a,2\n")
    for suffix in ("json", "csv"):
        flags = "--missing", "skip", "--backend", "pyav"
        succeed(*words("list.csv", *flags, output=f"out.{suffix}", saved=RELEASED))

    def rounded(path):
        text = path.read_text(encoding="utf-8")
        return json.loads(text, parse_float=lambda number: round(float(number), 2))

    assert rounded(Path("out.json")) == rounded(STORED / "format-1.predictions.json")
    for ours, stored in zip(table(), table(STORED / "format-1.predictions.csv"), strict=True):
        assert list(ours) == list(stored)
        assert all(ours[name] == stored[name] for name in stored if "probability" not in name)


def test_names_get_the_checkpoints_ids():
    checkpoint(PETS)
    Path("list.csv").write_text("path,label\nv.mp4,dog\nv.mp4,émeu\nv.mp4,émeu\n")
    for source in ("pets", "list.csv"):
        assert "taken to be" not in run(*words(source)).stderr
        truths = [clip["truth"]["label"] for clip in predicted(source)["clips"]]
        assert truths == [[{"id": n, "name": PETS[n]}] for n in (1, 2, 2)]


def test_labels_that_mean_something_else_are_never_scored():
    def refused(source, saying):
        refuse(*words(source), saying=f"{saying}.*add --no-labels")
        assert predicted(source, "--no-labels")["scores"] == {}

    checkpoint(PETS)
    ClipSet.from_folder("pets").save("pets.json")
    refused("pets.json", "the checkpoint and the file disagree.*'dog' is 1 in one and 0")
    Path("pets/dog").rename("pets/eel")
    refused("pets", "the checkpoint has no classes named 'eel'")
    for label, saying in [(0.5, "a float"), ([0.0, 1.0, 0.0], "3 floats"), (3, "4 classes")]:
        manifest(lambda n, label=label: label, 1)
        refused("clips.json", saying)
    refused(epic(["v0,0,n0,0"]), "a single label.*noun, verb")
    checkpoint(PETS, multi_label=True)
    manifest(lambda n: 0, 1)
    refused("clips.json", "predicts 3 floats")
    checkpoint(KITCHEN)
    refused(epic(["v0,0,n0,0", "v2,3,n1,1"]), "'v2' is 3 in the source and 2 in the checkpoint")


def test_bare_ids_are_scored_with_a_warning():
    checkpoint(PETS)
    Path("list.csv").write_text("path,label\nv.mp4,0\n")
    assert "ids are taken to be the checkpoint's" in run(*words("list.csv")).stderr
    checkpoint({n: str(n) for n in range(3)})
    assert "taken to be" not in run(*words("list.csv")).stderr


@pytest.fixture
def flawed(original):
    """The arguments for seven clips: 1 cannot be indexed, 3 is absent and 5 cannot be decoded."""
    checkpoint(PETS, fps=None, max_frames=None)
    Path("empty.mp4").touch()
    remux(original, "ruined.mp4", ruin)
    clips = list(manifest(lambda n: n % 3))
    clips[1::2] = (Clip(f"{name}.mp4", label=0) for name in ("empty", "absent", "ruined"))
    ClipSet(clips, classes=PETS).save("clips.json")
    return "clips.json", "--missing", "skip", "--backend", "pyav"


@pytest.mark.parametrize("flags", [[], ["--views", "1x2"], ["--chunk-frames", 4]])
def test_skipped_clips_are_listed_and_not_scored(flawed, flags):
    refuse(*words(*flawed, *flags), saying="empty.mp4.*--on-error skip")
    assert not list(Path().glob("*out*"))
    found = predicted(*flawed, *flags, "--on-error", "skip")
    assert [bool(clip["error"]) for clip in found["clips"]] == [n % 2 == 1 for n in range(7)]
    assert [bool(clip["predictions"]) for clip in found["clips"]] == [n % 2 == 0 for n in range(7)]
    assert found["scores"]["label"]["clips"] == 4


@pytest.mark.slow
def test_two_ranks_write_what_one_process_does(flawed, tmp_path):
    kinds = [[], ["--views", "1x2", "--batch-size", 1], ["--chunk-frames", 4]]
    kinds = [[*flawed, "--on-error", "skip", *flags] for flags in kinds] + [["v.mp4"]]
    ClipSet(["v.mp4", "ruined.mp4"]).save("failing.json")
    each = [words(*own, output=f"{number}.json") for number, own in enumerate(kinds)]
    each.append(words("failing.json", "--backend", "pyav"))
    first, second = on_ranks(predicting.commands, tmp_path, *each)
    assert [own[0] for own in first] == [own[0] for own in second] == [0, 0, 0, 0, 1]
    assert "ruined.mp4" in first[-1][2]
    assert "for 4 clips, and the errors of 3 more" in first[0][1]
    assert not any(own[1] for own in second)
    for number, own in enumerate(kinds):
        alone, shared = predicted(*own), json.loads(Path(f"{number}.json").read_text())
        for clip in alone["clips"]:
            for guess in clip["predictions"].get("label", ()):
                guess["probability"] = pytest.approx(guess["probability"], abs=1e-5)
        assert shared == alone


def test_text_stays_text_in_a_spreadsheet():
    changed = [
        "=1+1",
        "+a",
        "-a",
        "@a",
        "\t=a",
        "\uff1da",
        "'a",
        "#N/A",
        "007",
        "1e5",
        "1.50",
        "5%",
    ]
    changed += [
        "3/4",
        "$5",
        "(5)",
        "2024-01-02T03:04Z",
        "1:30 pm",
        "MAR1",
        "1 sept",
        "TRUE",
        "1" * 12,
    ]
    changed += ["Monday, January 5, 2020", "Tue 1/5/2021", "1.e5", "1 E 5", "true "]
    kept = ["動画 é", 'a,"b"\n=c', "P01_01", "01_02", "2024/a.mp4", "12", "0", "march", "a-b", "e5"]
    kept += ["sunday", "2 eggs", "true story"]
    checkpoint({0: "=cmd|x", 1: "01"})
    metas = [{"=key": text, "path": -1.5, "meta.path": [text]} for text in changed + kept]
    ClipSet([Clip("v.mp4", 0, 0.1, meta=meta) for meta in metas]).save("clips.json")
    succeed(*words(output="out.CSV"))
    assert Path("out.CSV").read_bytes().startswith(b"\xef\xbb\xbf")
    rows = table("out.CSV")
    assert [row["'=key"] for row in rows] == [f"'{text}" for text in changed] + kept
    assert {rows[0]["label_1"], rows[0]["label_2"]} == {"'=cmd|x", "'01"}
    cells = [rows[0][name] for name in ("path", "meta.meta.path", "meta.path")]
    assert cells == ["v.mp4", "-1.5", '["=1+1"]']
    assert [clip["meta"] for clip in predicted()["clips"]] == metas


def test_a_name_that_is_not_text_and_a_number_that_json_lacks():
    checkpoint(PETS)
    shutil.copy("v.mp4", name := "caf\udce9.mp4")
    ClipSet([Clip(name, meta={"gain": float("nan")})]).save("clips.json")
    (clip,) = predicted()["clips"]
    assert (clip["path"], clip["meta"]) == (name, {"gain": None})
    succeed(*words(output="out.csv"))
    assert table()[0]["path"] == "caf\\udce9.mp4"


def test_no_secret_is_written(web):
    checkpoint(PETS)
    shutil.copy("v.mp4", web.root)
    notes = (
        "see https://me:SECRET@host/watch?v=abc&key=SECRET or s3://me:SECRET@b/k http://[?SECRET"
    )
    urls = [web.url(f"{name}.mp4") + "?id=1&token=SECRET" for name in ("v", "absent")]
    Path("list.csv").write_text("path,notes\n" + "".join(f"{url},{notes}\n" for url in urls))
    for output in ("out.csv", "out.json"):
        succeed(*words("list.csv", "--allow-urls", "--on-error", "skip", output=output))
        assert b"SECRET" not in Path(output).read_bytes()
    assert [row["path"] for row in table()] == [url.partition("&")[0] for url in urls]
    assert table()[0]["notes"] == "see https://host/watch?v=abc or s3://b/k http://["


def test_mistakes_lose_nothing():
    checkpoint(PETS)
    manifest(lambda n: None)
    before = Path("clips.json").read_bytes()
    refuse(*words(output="./clips.json"), saying="would be lost")
    refuse(*words(output="out.xlsx"), saying="must end in .csv or .json")
    refuse(*words(output="v.mp4/out.csv"), saying="v.mp4")
    refuse(*words(saved="v.mp4"), saying="v.mp4 is damaged, or is not from gpuload train")
    refuse(*words(saved="pets"), saying="is a folder")
    refuse(
        *words("clips.json", "--views", 2, "--chunk-frames", 2), saying="--views.*--chunk-frames"
    )
    refuse(*words("clips.json", "--short-side", 8), saying="--size is the checkpoint's")
    assert Path("clips.json").read_bytes() == before
