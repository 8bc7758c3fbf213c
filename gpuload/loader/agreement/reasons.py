"""Saying how two ranks differ, and what to do about it."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from gpuload._common.options import differing_options
from gpuload.loader.agreement.board import Board
from gpuload.loader.agreement.listings import Listing
from gpuload.loader.agreement.meetings import Arrival
from gpuload.loader.agreement.terms import Terms


class Found(NamedTuple):
    """What a loader found in its files."""

    listing: Listing
    name: Callable[[int], str]
    """It names the clip or array of a line."""


class Start(NamedTuple):
    """Where one rank starts a loop."""

    rank: int
    found: str
    epoch: int = 0
    delivered: int = 0
    plan: str = ""


def other_terms(board: Board, rank: int, terms: Terms, other: Arrival) -> str:
    def both(own: object, theirs: object) -> str:
        return _on_each({rank: own, other.rank: theirs})

    parts = [
        both(f"{name}={own}", f"{name}={theirs}")
        for name, own, theirs in differing_options(terms.options, other.options)
    ]
    if terms.amount != other.amount:
        parts.append(both(f"it has {terms.amount}", f"it has {other.amount}"))
    if terms.listing.digest != other.listing:
        if line := terms.listing.first_difference(board, other.listing):
            parts.append(both(line.own or "there is no more", line.other or "there is no more"))
        else:
            parts.append("their files, spans or labels differ, or are in another order")
    return _sentence(
        rank,
        other.rank,
        f"they were given different loaders: {'; '.join(parts)}",
        "Give every rank the same clips, in the same order, and the same options and seed, as the "
        "loader takes each rank's share by itself. Give world_size=1 to one that is a rank's own.",
    )


def other_start(board: Board, found: Found, own: Start, other: Start) -> str | None:
    """Return ``None`` if they come to the same. Unshuffled, every epoch has the same batches."""
    if own.found != other.found:
        cause = "their files differ"
        if line := found.listing.first_difference(board, other.found):
            each = _on_each(
                {own.rank: line.own or "it is absent", other.rank: line.other or "it is absent"}
            )
            cause += f", first in {found.name(line.number)}: {each}"
        advice = "Give every rank the same files, or leave that one out on all of them."
    elif own.delivered != other.delivered or (own.plan != other.plan and own.epoch != other.epoch):
        places = {x.rank: f"epoch {x.epoch} from batch {x.delivered}" for x in (own, other)}
        cause = f"the loop takes {_on_each(places)}"
        advice = (
            "Give every rank the same set_epoch() or load_state_dict() before the loop. A loop "
            "that one rank runs alone, even for one batch, moves that rank on to its next epoch."
        )
    elif own.plan != other.plan:
        cause = "the same clips and seed come out as different batches"
        advice = "Install the same versions of gpuload and NumPy on every node."
    else:
        return None
    return _sentence(own.rank, other.rank, cause, advice)


def _on_each(by_rank: Mapping[int, object]) -> str:
    return ", but ".join(f"{by_rank[rank]} on rank {rank}" for rank in sorted(by_rank))


def _sentence(rank: int, other: int, cause: str, advice: str) -> str:
    first, second = sorted([rank, other])
    return f"Ranks {first} and {second} would lose and repeat clips, as {cause}. {advice}"
