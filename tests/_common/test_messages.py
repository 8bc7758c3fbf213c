"""A message is a plain sentence to a program, and still knows the options that it names."""

import pickle

import numpy as np
import pytest

from gpuload import Clip, ClipError, VideoLoader
from gpuload._common.messages import Message, Option, respelled
from gpuload.clips.errors import message_of


def options(message):
    return [(part.name, part.value) for part in message.parts if isinstance(part, Option)]


def test_each_kind_of_field():
    message = Message("{@fps}, {size=224}, {crop=}, {root=}, {n:,}, {s!r}", crop="a", n=1000, s="b")
    assert message == "fps, size=224, crop='a', root=, 1,000, 'b'"
    assert options(message) == [("fps", None), ("size", 224), ("crop", "a"), ("root", None)]


def test_a_numpy_number_is_shown_as_a_number():
    assert Message("{size=}", size=np.int64(64)) == "size=64"


def test_options_survive_nesting_joining_and_pickling():
    inner = Message("{path} needs {fps=:g}", path="{odd}.mp4", fps=8.0)
    joined = Message.joined("; ", ["first", Message("then {inner}", inner=inner)])
    error = pickle.loads(pickle.dumps(ClipError(Clip("a.mp4"), joined)))
    assert str(error) == "a.mp4 [0 s to end]: first; then {odd}.mp4 needs fps=8"
    assert respelled(message_of(error), lambda option: option.name.upper()).endswith("needs FPS")


def test_what_users_read_is_plain_text(barcodes):
    with pytest.raises(ClipError) as caught:
        len(VideoLoader([barcodes()], max_frames=1, overlong="error"))
    reasons = VideoLoader([barcodes()], device="cpu").describe().reasons
    texts = [caught.value.reason, str(caught.value), *next(iter(reasons.values()))]
    assert {type(text) for text in texts} == {str}
