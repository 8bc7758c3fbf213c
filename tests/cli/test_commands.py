"""What every command promises."""

import json
import shlex
import shutil

import click
import pytest
from helpers.cli import refuse, run, succeed
from helpers.paths import STORED

from gpuload import Clip, ClipSet
from gpuload._common.messages import Message
from gpuload.cli import main
from gpuload.cli.mistakes import in_flags

WITH_SOURCE = [
    name
    for name, command in main.commands.items()
    if any("SOURCE" in (parameter.metavar or "") for parameter in command.params)
]


def needed(name):
    """Values for a command's other required parameters."""
    required = [p for p in main.commands[name].params if p.required and p.name != "path"]
    return [word for p in required for word in [*p.opts[:1] * isinstance(p, click.Option), "64"]]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", main.commands)
def test_help_has_examples_whose_flags_exist(name):
    examples = succeed(name, "--help").partition("Example")[2]
    calls = [line.partition(f"gpuload {name}") for line in examples.splitlines()]
    assert any(found for _, found, _ in calls)
    used = {word for *_, rest in calls for word in shlex.split(rest) if word.startswith("-")}
    options = main.commands[name].params
    assert used <= {flag for option in options for flag in option.opts + option.secondary_opts}
    assert all(option.help for option in options if isinstance(option, click.Option))


@pytest.mark.parametrize("name", main.commands)
def test_an_unknown_flag_is_one_line(name):
    refuse(name, "--nonsense", saying=f"--nonsense.* {name} --help")


def test_an_unknown_command_is_one_line_and_none_gives_help():
    refuse("nonsense", saying="No such command")
    refuse("--nonsense", saying="No such option")
    assert "inspect" in run().output


@pytest.mark.parametrize("name", WITH_SOURCE)
@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        (["nowhere"], "does not exist"),
        (["empty"], "holds no videos.* --images"),
        (["empty", "--subset", "train"], "--subset is for annotation files"),
        (["wrong.csv", "--images"], "--images is for folders"),
        (["wrong.csv"], r"wrong\.csv, line 2"),
        (["wrong.csv", "--format", "nonsense"], "format must be one of"),
        (["wrong.csv", "--columns", "path"], "not like path=file"),
    ],
)
def test_a_wrong_source_is_one_line(name, arguments, saying, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "wrong.csv").write_text("path,start,end,label\na.mp4,2,1,cat\n")
    if name == "predict":  # Its source comes second.
        refuse(name, STORED / "format-1.checkpoint.pt", *arguments, "-o", "a.csv", saying=saying)
    else:
        refuse(name, *arguments, *needed(name), saying=saying)


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        (["--size", "0"], "not like 224"),
        (["--device", "nonsense"], "torch cannot use"),
        (["--device", "cuda:999"], "torch cannot use"),
        (["--size", "64x80", "--short-side", "32"], "--size 64x80 does not fit.* --short-side 32"),
        (["--fps", "2", "--stride", "2"], "--fps and --stride"),
        (["--crop", "random"], "--crop random needs a size, such as --size 224"),
    ],
)
def test_wrong_loading_options_are_named_as_flags(barcodes, arguments, saying):
    refuse("preview", barcodes(), *arguments, saying=saying)


def classes_of(*arguments):
    report = json.loads(succeed("inspect", *arguments, "--json"))
    return {entry["name"]: entry["clips"] for entry in report["classes"]["label"]}


@pytest.mark.parametrize(
    ("name", "text", "flags", "expected"),
    [
        (
            "nod_test_split1.txt",
            "a.mp4 1 \nb.mp4 2 \n",
            ["--root", "data/cam", "--subset", "train"],
            {"nod": 1},
        ),
        ("metadata.csv", "file_name,label\ncam/a.mp4,hop\n", [], {"hop": 1}),
        ("metadata.jsonl", '{"file_name": "cam/a.mp4", "label": "hop"}', [], {"hop": 1}),
        ("metadata.csv", "camera,lens\ncam,wide\n", [], {"cam": 1}),
    ],
)
def test_a_folder_is_read_by_its_annotations(barcodes, tmp_path, name, text, flags, expected):
    (tmp_path / "data/cam").mkdir(parents=True)
    shutil.copy(barcodes(), "data/cam/a.mp4")
    (tmp_path / "data" / name).write_text(text)
    assert classes_of("data", *flags) == expected


@pytest.mark.filterwarnings("always")
def test_json_is_alone_on_standard_output(barcodes, tmp_path):
    shutil.copy(barcodes(), "a.mp4")
    (tmp_path / "clips.csv").write_text("path,label\na.mp4,hop\nb.mp4,Hop\n")
    result = run("inspect", "clips.csv", "--json", "--decode")
    assert json.loads(result.stdout)["missing"] == [{"path": "b.mp4", "clips": 1}]
    assert "Warning: " in result.stderr
    assert "Error: " in result.stderr


def test_missing_videos_are_refused_in_terms_of_flags(barcodes, tmp_path):
    shutil.copy(barcodes(), "a.mp4")
    (tmp_path / "clips.csv").write_text("path,label\na.mp4,cat\nb.mp4,dog\n")
    refuse("preview", "clips.csv", saying=r"b\.mp4.*--missing skip")


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (Message("Pass {missing='skip'}, or {root=}."), "Pass --missing skip, or --root."),
        (Message("{columns=}", columns={"path": "a", "end": None}), "--columns path=a,end="),
        (Message("{max_frames=}. Lower {@fps}", max_frames=8), "--max-frames 8. Lower --fps"),
        (Message("{size=} and {images=True}", size=(64, 80)), "--size 64x80 and --images"),
        (Message("Set {@index_dir} to another"), "Set $GPULOAD_INDEX_DIR to another"),
        (Message("It has no flag for {prefetch=3}."), "It has no flag for prefetch=3."),
        (Message("{path} is bad.", path="a fps=30 {size=}.mp4"), "a fps=30 {size=}.mp4 is bad."),
        ("Plain text keeps its fps=30.", "Plain text keeps its fps=30."),
    ],
)
def test_only_options_are_reworded(message, expected):
    assert in_flags(message, main.commands["preview"]) == expected


def test_a_file_that_is_named_like_an_option_keeps_its_name(tmp_path):
    (tmp_path / "take fps=30 (max_frames).mp4").touch()
    refuse("preview", "take fps=30 (max_frames).mp4", saying=r"take fps=30 \(max_frames\)\.mp4")


def test_options_stay_flags_through_every_wrapping(barcodes):
    clips = [Clip(barcodes(), 0, 1), Clip(barcodes(first=1000))]
    ClipSet(clips).save("clips.json")
    result = run("preview", "clips.json", "--max-frames", "2", "--overlong", "error")
    assert result.stderr.count("more than --max-frames 2. Raise that, or use --overlong sub") == 2
