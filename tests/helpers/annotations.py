"""The sample annotation files, and the clips that each must give."""

import json

from helpers.paths import TESTS

SAMPLES = TESTS / "annotations"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text(encoding="utf-8"))
CASES = [
    (name, subset)
    for name, sample in EXPECTED.items()
    if sample["format"] != "class_folders"
    for subset in dict.fromkeys(clip.get("subset") for clip in sample["clips"])
]
