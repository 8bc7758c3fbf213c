"""The corpus gives from a URL what it gives from the disk."""

import json
import os

import numpy as np
import pytest
from helpers.paths import CORPUS
from helpers.servers import WebServer
from helpers.videos import numbers

from gpuload import Clip, ClipError, VideoLoader

EXPECTED = json.loads((CORPUS / "expected.json").read_text(encoding="utf-8"))
ONE_OF_EACH_KIND = [
    *("audio first vidéo 動画.mp4", "h264_5994_faststart.mp4", "h264_fragmented.mp4"),
    *("h264_open_gop.mp4", "h264_cut_editlist.mp4", "h264.ts", "h264.flv", "hevc_10bit.mkv"),
    *("xvid_bframes.avi", "animated.gif", "broken_empty.mp4", "broken_no_moov.mp4"),
    *("broken_text.mp4", "broken_truncated.mkv", "broken_truncated_faststart.mp4"),
]


@pytest.fixture(scope="module")
def corpus():
    with WebServer(CORPUS) as server:
        yield server


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", EXPECTED if "GPULOAD_WHOLE_CORPUS" in os.environ else ONE_OF_EACH_KIND
)
def test_a_file_is_exact_or_refused(corpus, name):
    answer, url = EXPECTED[name], corpus.url(name)
    if answer["kind"] == "broken" or "reason" in answer:
        with pytest.raises(ClipError, match=f"{name}.*{answer.get('reason', '')}") as caught:
            list(VideoLoader([url], device="cpu"))
        assert not isinstance(caught.value, OSError)
        return
    frames, times_s = answer["frames"], answer["times_s"]
    starts = range(len(frames) - 1, -1, -23)[:4]
    whole, *tails = VideoLoader([url, *(Clip(url, times_s[n]) for n in starts)], device="cpu")
    assert numbers(whole) == [frames]
    np.testing.assert_allclose(whole.times_s[0], times_s, atol=1e-3)
    assert [numbers(tail)[0] for tail in tails] == [frames[start:] for start in starts]
