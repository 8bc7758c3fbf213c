"""What one process does for all, before any proxy is made: it names them, and checks old ones."""

import warnings
from collections.abc import Callable

from gpuload._common.claims import Claims
from gpuload._common.messages import Message
from gpuload._common.wording import counted, examples
from gpuload.index.store import IndexStore
from gpuload.proxy.catalogue import Record
from gpuload.proxy.review import review
from gpuload.proxy.stamps import Stamp
from gpuload.proxy.survey import Survey

TURN = "writing the catalogue"

_NO_STAMP = Stamp(0, 0, 0)
"""The first release would take a glance with a file's true version for its whole stamp."""


def prepare(
    found: Survey, claims: Claims, store: IndexStore, threads: int, say: Callable[[str], None]
) -> None:
    """Afterwards, the catalogue has a name for each of ``found.needed``."""
    catalogue = found.catalogue

    def is_prepared(_: str) -> bool:
        if catalogue.refresh():
            found.judge(found.unsettled)
        is_named = all(source in catalogue.by_source for source in found.needed)
        return is_named and not (found.moved or found.unreviewed)

    for turn in claims.share([TURN], is_prepared):
        records = [*found.moved.values(), *_remove_misread(found, store, threads, say)]
        new = [source for source, record in found.needed.items() if not record.proxy]
        names = catalogue.new_names(new, found.sources)  # Once claimed, no stop changes them.
        records += [found.needed[s]._replace(proxy=n, stamp=_NO_STAMP) for s, n in names.items()]
        catalogue.write(records)
        claims.release(turn)
        catalogue.refresh()
        _warn_of_namesakes(found, new)
    _warn_of_other_settings(found)


def _remove_misread(
    found: Survey, store: IndexStore, threads: int, say: Callable[[str], None]
) -> list[Record]:
    """Settle ``found.unreviewed``, and return the records that spare later runs from it."""
    if not found.unreviewed:
        return []
    videos = counted(len(found.unreviewed), "video")
    say(f"Checking the proxies of {videos}, which an earlier gpuload made.")
    right, wrong = review(found, store, threads, stacklevel=7)
    if wrong:
        names = examples([record.source for record in wrong])
        say(f"Removing those of {len(wrong):,}, which it may have misread: {names}.")
    for record in wrong:  # If no new one took its place, a manifest would still lead to it.
        (found.catalogue.directory / record.proxy).unlink(missing_ok=True)
    return [*right, *wrong]


def _warn_of_other_settings(found: Survey) -> None:
    old = [
        record
        for source, wanted in found.needed.items()
        if (record := found.catalogue.by_source.get(source))
        and record.proxy_bytes is not None
        and record.settings != wanted.settings
    ]
    if old:
        template = (
            "Replacing the proxies of {videos} in {directory}, which were {made_with}. "
            "To keep both, cache to another folder."
        )
        facts = {"videos": counted(len(old), "video"), "directory": found.catalogue.directory}
        warnings.warn(Message(template, **facts, made_with=old[0].made_with), stacklevel=6)


def _warn_of_namesakes(found: Survey, new: list[str]) -> None:
    if new and (other := next(found.catalogue.namesakes(new, found.sources), None)):
        warnings.warn(
            f"{found.catalogue.directory / other.proxy} is the proxy of {other.source}, and "
            "another video of this set has the same name. Read this set through its manifest: "
            "with the cache as their root, its annotations could find the wrong videos.",
            stacklevel=6,
        )
