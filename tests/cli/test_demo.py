import re
import shutil

import pytest
from helpers.cli import refuse, run
from PIL import Image


def demo(*arguments):
    return run("demo", *arguments)


@pytest.fixture
def folder(barcodes, tmp_path):
    for name, video in [("wide", barcodes()), ("tall", barcodes("vp9", height=240, width=160))]:
        (tmp_path / name).mkdir()
        for number in range(3):
            shutil.copy(video, tmp_path / name / f"{number}.mp4")
    return tmp_path


@pytest.mark.slow
def test_the_demo_learns_its_own_task():
    result = demo()
    assert result.exit_code == 0
    assert float(re.search(r"Held-out accuracy: ([\d.]+)% of 200 videos", result.stdout)[1]) >= 90
    assert re.search(r"[1-9][\d,]* frames/s", result.stdout)
    assert re.search("Backend: (dali|decord|pyav)", result.stdout)
    assert "\r" not in result.output  # Progress bars are for terminals.


@pytest.mark.filterwarnings("default")
def test_the_demo_runs_on_class_folders(folder):
    result = demo(folder, "--steps", 3, "--picture", folder / "glimpses.png")
    assert result.exit_code == 0
    assert "Training on 4 videos in 2 classes" in result.stdout
    assert "% of 2 videos" in result.stdout
    with Image.open(folder / "glimpses.png") as picture:
        assert picture.height > 2 * 128


def test_a_broken_video_is_named_before_training(folder):
    (folder / "tall" / "1.mp4").write_text("not a video")
    result = demo(folder)
    assert result.exit_code == 1
    assert re.search(r"^Error: .*1\.mp4.*not a video", result.stderr, re.MULTILINE)
    assert "Training" not in result.stdout


@pytest.mark.parametrize(
    ("part", "message"),
    [("wide", "two or more class folders"), ("empty", "no videos"), ("nowhere", "does not exist")],
)
def test_a_wrong_folder_is_one_line(folder, part, message):
    (folder / "empty").mkdir()
    refuse("demo", folder / part, saying=message)
