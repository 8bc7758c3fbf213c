"""What is written of each clip, as JSON values that hold no secret."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from gpuload._common.quoting import without_secrets
from gpuload.clips.clip import meta_of
from gpuload.predict.running import Predictions
from gpuload.sources.locations import Url
from gpuload.sources.queries import public_name

_URL = re.compile(r"""[a-z][a-z0-9+.-]{1,30}://[^\s"<>]+""", re.IGNORECASE)


def records(predictions: Predictions, top: int) -> Iterator[dict[str, Any]]:
    """Yield one for each clip, in the source's order. docs/reference/commands.md has the keys."""
    rows = {number: row for row, number in enumerate(predictions.numbers)}
    for number, clip in enumerate(predictions.clips):
        truths, guesses = {}, {}
        for head, ranking in predictions.rankings.items():
            if clip.label is not None:
                truths[head.title] = [head.describe(own) for own in head.truth(clip.label)]
            if number in rows:
                best = zip(*(own[rows[number], :top].tolist() for own in ranking), strict=True)
                guesses[head.title] = [
                    head.describe(own) | {"probability": float(f"{probability:.6g}")}
                    for own, probability in best
                ]
        path = public_name(clip.path) if isinstance(clip.path, Url) else str(clip.path)
        span = {"index": number, "path": path, "start_s": clip.start_s, "end_s": clip.end_s}
        yield span | {
            "meta": plain(meta_of(clip) or {}),
            "truth": plain(truths),
            "predictions": plain(guesses),
            "error": plain(predictions.errors.get(number)),
        }


def plain(value: Any) -> Any:
    """Take the secrets out of every URL in a value, and the numbers that JSON does not have."""
    if isinstance(value, str):
        return _URL.sub(_public, value) if "://" in value else value
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _public(found: re.Match[str]) -> str:
    """A web address keeps the part of its query that names a video, such as ``?v=…``."""
    url = Url(found[0])
    if url.is_web and found[0].count("://") == 1:
        with suppress(ValueError):  # Text may only start as a URL does.
            return public_name(url)
    return without_secrets(found[0])
