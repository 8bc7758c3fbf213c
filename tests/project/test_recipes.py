"""The recipes of the manual, as they are written there, against their formulas."""

import runpy
import sys
from fractions import Fraction
from functools import cache, partial

import numpy as np
import pytest
import torch
from helpers import manual
from helpers.videos import write, write_barcodes

import gpuload
from gpuload import Clip, ClipSet

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

LENGTHS = (1, 3, 21, 61, 64, 65, 100)
DRAWS = 6


@pytest.fixture(scope="module")
def recipes():
    """For A to D, the options of the training loader and of the testing one."""
    names = {"gpuload": type("Recorder", (), {"VideoLoader": lambda _, **options: options})}
    exec("import numpy as np; clips = None", names)
    found = {}
    blocks = manual.blocks(manual.ROOT / "docs/reference/recipes.md")[1:]
    for letter, (_, _, code) in zip("ABCD", blocks, strict=True):
        exec(code, names)
        found[letter] = names["training"], names["testing"]
    return found


@pytest.fixture(scope="module")
def rows_of(tmp_path_factory):
    """Gives each row's clip length, view and frames, after checking its pixels against those."""
    folder = tmp_path_factory.mktemp("recipes")
    load = partial(gpuload.VideoLoader, backend="pyav", device="cpu", batch_size=len(LENGTHS))

    @cache
    def video(rate, suffix):
        path = folder / f"{float(rate)}{suffix}"
        write_barcodes(path, "h264", frames=110, height=32, width=32, fps=rate)
        return path, next(iter(load([path]))).video[0]

    def rows(options, rate=30, draws=1, suffix=".mp4"):
        path, whole = video(rate, suffix)
        clips = ClipSet(Clip(path, float(5 / rate), float((5 + n) / rate)) for n in LENGTHS)
        windows = options.get("views", (draws, 1))[0]
        (batch,) = load(clips, **options | {"size": None, "views": windows})
        frames = (batch.times_s * float(rate)).round().long()
        assert batch.mask.all()
        assert batch.video.equal(whole[frames])
        lengths = [LENGTHS[number] for number in batch.indices]
        return list(zip(lengths, batch.views.tolist(), (frames - 5).tolist(), strict=True))

    return rows


def evenly(first, last, count):
    return [first + Fraction(k * (last - first), max(count - 1, 1)) for k in range(count)]


@pytest.mark.parametrize("rate", [30, 25, Fraction(30000, 1001)], ids=str)
def test_a(recipes, rows_of, rate):
    training, testing = recipes["A"]
    window = Fraction(32 * 2 * rate, 30)

    def formula(length, start):
        return [int(min(point, length - 1)) for point in evenly(start, start + window - 1, 32)]

    for length, view, frames in rows_of(testing, rate):
        assert frames == formula(length, max(length - window, 0) * Fraction(view, 10))
    starts = set()
    for length, _, frames in rows_of(training, rate, DRAWS):
        # The least start that could have given these frames must give just these.
        start = max(n - offset for n, offset in zip(frames, evenly(0, window - 1, 32), strict=True))
        assert 0 <= start <= max(length - window, 0)
        assert frames == formula(length, start)
        starts.add(start)
    assert len(starts) >= DRAWS


def test_a_is_given_the_rate_where_times_are_rounded(recipes, rows_of):
    _, testing = recipes["A"]
    told = testing | {"choose_frames": partial(testing["choose_frames"], rate=35)}
    right = rows_of(testing, 35)
    assert rows_of(told, 35, suffix=".mkv") == right != rows_of(testing, 35, suffix=".mkv")


def test_b(recipes, rows_of):
    training, testing = recipes["B"]
    for length, view, frames in rows_of(testing):
        kept = list(range(0, length, 4))
        start = int(view * max(Fraction(len(kept) - 16, 5 - 1), 0))
        assert frames == (kept[start:] + kept[-1:] * 16)[:16]
    ends = set()
    for length, _, frames in rows_of(training, draws=DRAWS):
        if length > 64:
            ends.add(end := frames[0] + 64)
            assert 64 <= end < length
            assert frames == [int(min(point, end - 1)) for point in evenly(end - 64, end, 16)]
        else:
            points = evenly(0, length, length // 4) + [length] * 16
            assert frames == [int(min(point, length - 1)) for point in points[:16]]
    assert len(ends) > DRAWS // 2


def test_c(recipes, rows_of):
    training, testing = recipes["C"]
    for length, _, frames in rows_of(testing):
        middles = [(2 * k + 1) * length // 16 for k in range(8)]
        late = {frame - middle for frame, middle in zip(frames, middles, strict=True)}
        assert late <= ({0} if length >= 16 else {0, 1})
    rows = [row for row in rows_of(training, draws=DRAWS) if row[0] >= 8]
    for length, _, frames in rows:
        assert [frame * 8 // length for frame in frames] == list(range(8))
    assert len({tuple(frames) for *_, frames in rows}) > len(rows) * 0.9


@pytest.mark.parametrize("step", [{}, {"stride": None, "fps": 7.5}], ids=["stride", "fps"])
def test_d(recipes, rows_of, step):
    training, testing = recipes["D"]
    for length, view, frames in rows_of(testing | step):
        start = round(Fraction(view * max(length - 15 * 4 - 1, 0), 5 - 1))
        assert frames == [(start + 4 * k) % length for k in range(16)]
    rows = rows_of(training | step, draws=DRAWS)
    for length, _, frames in rows:
        assert 0 <= frames[0] <= max(length - 15 * 4 - 1, 0)
        assert frames == [(frames[0] + 4 * k) % length for k in range(16)]
    assert len({frames[0] for *_, frames in rows}) > DRAWS // 2


@pytest.mark.slow
def test_the_3d_example_learns_which_way_time_runs(tmp_path, monkeypatch, capsys):
    """The classes have the same frames, and differ only in their order."""
    rng = np.random.default_rng(0)
    for split, number in [*(("training", n) for n in range(4)), ("test", 0), ("test", 1)]:
        levels = (rng.integers(64) + 3 * np.arange(70)) % 64 * 3
        frames = (levels[:, None, None, None] + rng.integers(32, size=(24, 32, 3))).astype(np.uint8)
        for name, own in [("brighter", frames), ("darker", frames[::-1].copy())]:
            (tmp_path / split / name).mkdir(parents=True, exist_ok=True)
            write(tmp_path / split / name / f"{number}.mp4", "h264", own, fps=30)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["", "training", "test", "--size=14", "--epochs=12"])
    torch.manual_seed(0)
    runpy.run_path(str(manual.ROOT / "examples/network_3d.py"))
    assert "4 of 4 test clips are right, from 5 x 3 views" in capsys.readouterr().out
