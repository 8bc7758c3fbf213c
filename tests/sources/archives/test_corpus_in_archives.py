"""Awkward files give the same frames and errors from an archive as they do loose.

With `GPULOAD_WHOLE_CORPUS=1`, all of the corpus is tried.
"""

import json
import os

import numpy as np
import pytest
from helpers.archives import KINDS, write_archive
from helpers.paths import CORPUS
from helpers.videos import numbers

from gpuload import Clip, ClipError, VideoLoader

EXPECTED = json.loads((CORPUS / "expected.json").read_text(encoding="utf-8"))
REFUSED = [name for name, own in EXPECTED.items() if own["kind"] == "broken" or "reason" in own]
ORDINARY = [name for name in EXPECTED if name not in REFUSED]
if not os.environ.get("GPULOAD_WHOLE_CORPUS"):
    REFUSED = REFUSED[::4]
    ORDINARY = [
        "audio first vidéo 動画.mp4",
        "h264_open_gop_cut_drops.mkv",
        "mpeg2.mpg",
        "raw.h264",
    ]


@pytest.fixture(scope="module", params=KINDS)
def archive(request, tmp_path_factory):
    members = {name: (CORPUS / name).read_bytes() for name in ORDINARY + REFUSED}
    return write_archive(tmp_path_factory.mktemp("corpus") / f"a.{request.param}", members)


@pytest.mark.parametrize("name", ORDINARY)
@pytest.mark.slow
def test_ordinary_files_are_exact(archive, name):
    frames, times_s = EXPECTED[name]["frames"], EXPECTED[name]["times_s"]
    starts = range(len(frames) - 1, -1, -23)[:16]
    clips = [archive / name, *(Clip(archive / name, times_s[start]) for start in starts)]
    whole, *tails = VideoLoader(clips, device="cpu")
    assert numbers(whole) == [frames]
    np.testing.assert_allclose(whole.times_s[0], times_s, atol=1e-3)
    assert [numbers(tail)[0] for tail in tails] == [frames[start:] for start in starts]


@pytest.mark.parametrize("name", REFUSED)
def test_broken_files_are_refused_in_the_same_words(archive, name):
    reasons = set()
    for folder in (archive, CORPUS):
        with pytest.raises(ClipError, match=name) as caught:
            list(VideoLoader([folder / name], device="cpu"))
        reasons.add(caught.value.reason)
    assert len(reasons) == 1
