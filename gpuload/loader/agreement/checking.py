"""Comparing one loop of this rank with the loops of other ranks that go with it.

Loops go together if their loaders were made at the same site, if they began at the same site, or
if the same collectives fall between their first batches.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from gpuload.loader.agreement import membership, reasons
from gpuload.loader.agreement.board import BoardGoneError, group_ranks
from gpuload.loader.agreement.meetings import Arrival
from gpuload.loader.agreement.reasons import Found, Start
from gpuload.loader.agreement.sites import call_site, collectives_so_far
from gpuload.loader.agreement.terms import Terms
from gpuload.loader.ranks import Ranks
from gpuload.loader.schedule import Position

_LOOKS_A_SECOND = 100
"""All the ranks together look for alarms so often, and none more than once a second."""

_log = logging.getLogger("gpuload")


class DisagreementError(RuntimeError, ValueError):
    """As a ``ValueError``, a command shows it as its user's mistake, with no traceback."""


class LoopCheck:
    """The check of a loop that has no other rank to agree with."""

    def before_batch(self, is_last: bool) -> None:
        """Raise if another rank is known by now to disagree."""

    def at_end(self) -> None:
        """Likewise."""


def start_check(terms: Terms, found: Found, position: Position) -> LoopCheck:
    """Raise if a rank that came earlier disagrees."""
    ranks = group_ranks()
    if ranks is None or not terms.is_shared_among(ranks):
        return LoopCheck()
    try:
        with membership.lock:
            return _GroupCheck(terms, found, position, ranks)
    except BoardGoneError as error:
        _log.warning(
            "gpuload cannot check that rank %d agrees with the others, as the process group's "
            "store does not answer (%s).",
            ranks.rank,
            error,
        )
        return LoopCheck()


class _GroupCheck(LoopCheck):
    def __init__(self, terms: Terms, found: Found, position: Position, ranks: Ranks) -> None:
        assert position.layout is not None, "The epoch must have begun."
        self._terms, self._found, self._ranks = terms, found, ranks
        place = position.epoch, position.delivered, position.layout["plan"]
        self._start = Start(ranks.rank, found.listing.digest, *place)
        self._keys: list[str] = []
        """A later rank that disagrees leaves an alarm under one of these."""
        self._batches, self._batch_sites = 0, set[str]()
        self._is_gone = False
        # A thread that loads ahead keeps no step with the collectives.
        self._awaits_collective = threading.current_thread() is threading.main_thread()
        self._collectives = collectives_so_far()

        self._member, self._board = membership.join(ranks)
        terms.listing.publish(self._board, ranks.rank)
        found.listing.publish(self._board, ranks.rank)
        key = self._compare_terms(terms.site)
        self._compare_start(f"{key}/files", Start(ranks.rank, found.listing.digest))
        self._compare_loop(f"loop at {call_site()}")
        self._look_for_alarms()

    def before_batch(self, is_last: bool) -> None:
        self._batch_sites.add(call_site())
        if is_last and len(self._batch_sites) > 1:
            # A rank that takes extra batches from an endless stream starts its epochs elsewhere.
            self._member.streams.add(self._terms.digest)
        self._keep_up(look=is_last or time.monotonic() >= self._next_look_s)
        self._batches += 1

    def at_end(self) -> None:
        self._keep_up(look=True)

    def _keep_up(self, look: bool) -> None:
        if self._is_gone:
            return
        with self._while_the_board_lasts():
            if self._awaits_collective and (now := collectives_so_far()) != self._collectives:
                self._awaits_collective = False
                self._compare_loop(f"collectives {self._collectives} to {now} in {self._batches}")
            if look:
                self._look_for_alarms()

    @contextmanager
    def _while_the_board_lasts(self) -> Iterator[None]:
        try:
            with membership.lock:
                yield
        except BoardGoneError:
            self._is_gone = True

    def _compare_loop(self, site: str) -> None:
        if self._terms.digest in self._member.streams:
            return
        self._compare_terms(site)
        key = f"{site}/{self._terms.digest}/loop"
        self._member.loops[key] += 1
        self._compare_start(f"{key} {self._member.loops[key]}", self._start)

    def _compare_terms(self, site: str) -> str:
        """Return the name that all ranks have for this loader at the site."""
        meeting = self._member.meeting(site)
        rivals = meeting.bring(self._terms, self._board, self._ranks)
        self._keys.append(key := meeting.key_of(self._terms))
        for rival in rivals:
            if site.startswith("collectives") or not self._is_for_another_use(rival):
                reason = reasons.other_terms(self._board, self._ranks.rank, self._terms, rival)
                self._raise_alarm(reason, key, meeting.key_of(rival))
        return key

    def _is_for_another_use(self, rival: Arrival) -> bool:
        """One loop may make a training loader on all ranks, and one for validation on the first."""
        terms = self._terms
        shuffles_otherwise = rival.options["shuffle"] != terms.options["shuffle"]
        has_other_clips = rival.listing != terms.listing.digest
        return (shuffles_otherwise and has_other_clips) or rival.digest in self._member.streams

    def _compare_start(self, key: str, own: Start) -> None:
        self._keys.append(key)
        first = Start(*self._board.claim(key, own))
        if reason := reasons.other_start(self._board, self._found, own, first):
            self._raise_alarm(reason, key)

    def _raise_alarm(self, reason: str, *keys: str) -> None:
        with self._while_the_board_lasts():
            for key in keys:
                self._board.write_note(f"alarm/{key}", reason)
            self._board.write_note("alarm", True)
        raise DisagreementError(reason)

    def _look_for_alarms(self) -> None:
        self._next_look_s = time.monotonic() + max(self._ranks.world_size / _LOOKS_A_SECOND, 1)
        if self._board.read("alarm"):
            for key in self._keys:
                if reason := self._board.read_note(f"alarm/{key}"):
                    raise DisagreementError(reason)
