"""One hint task with its columns split over a gang of actors. GPUs sum through NCCL, and CPUs through Ray.

NCCL waits for ever for a rank that is lost, so the driver watches all of them, and ends the gang if one dies or lags.
"""

import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

import ray
from ray.exceptions import RayError

from .. import _cuda, _native
from ..errors import ClusterError
from .failures import explain

# Ranks have equal work, so one counts as lost once it has taken these seconds, and LAG times as long as the first.
PATIENCE = float(os.environ.get("SOTTO_GANG_TIMEOUT", "120"))
LAG = 3
# The last step stores the hints, and has no other rank to be measured against.
FINISH_PATIENCE = 10 * PATIENCE

# A partial product as it travels between ranks: its sums and its witness.
Export = tuple[bytes, bytes]


class Rank:
    """The actor that multiplies one share of the columns."""

    def __init__(self, task: str, rank: int, ranks: int) -> None:
        _cuda.load_libraries()
        self._task = task
        self._rank = rank
        self._ranks = ranks

    def started(self) -> None:
        """Returns once the actor is running."""

    def rendezvous(self) -> bytes:
        return _native.rendezvous()

    def multiply(self, threads: int | None) -> None:
        self._product = _native.PartialProduct(self._task, self._rank, self._ranks, threads)

    def export(self, rendezvous: bytes | None) -> Export:
        """The partial product. With a rendezvous, all ranks' sums are first moved to rank 0 through NCCL."""
        if rendezvous is not None:
            self._product.gather(rendezvous, self._rank, self._ranks)
        return self._product.export()

    def finish(self, *exports: Export) -> str:
        return _native.finish_split_task(self._task, exports)

    def arrived(self, _export: Export) -> None:
        """Returns once the export exists, which spares the driver from fetching it."""


def run_in_gang(task: str, ranks: int, resources: Mapping[str, Any], threads: int | None) -> str:
    """The task's output. It raises ClusterError if another gang might do better."""
    # Busy CPUs or a dead node can keep some actors from starting, which the wait below then takes for a lost rank.
    actor = ray.remote(Rank).options(**{name: amount for name, amount in resources.items() if name != "memory"})
    gang: list[Any] = [actor.remote(task, rank, ranks) for rank in range(ranks)]
    try:
        _await_all([rank.started.remote() for rank in gang], PATIENCE)
        rendezvous = None
        if "num_gpus" in resources:
            [rendezvous] = _await_all([gang[0].rendezvous.remote()], PATIENCE)
        _await_all([rank.multiply.remote(threads) for rank in gang], None)
        # Exports go from actor to actor by way of Ray's object store. The driver only sees that they are there.
        exports = [rank.export.remote(rendezvous) for rank in gang]
        _await_all([rank.arrived.remote(export) for rank, export in zip(gang, exports, strict=True)], PATIENCE)
        output: str = _await_all([gang[0].finish.remote(*exports)], FINISH_PATIENCE)[0]
        return output
    except RayError as error:
        raise explain(error, "hint") from None
    finally:
        for rank in gang:
            ray.kill(rank)


def _await_all(calls: Sequence["ray.ObjectRef[Any]"], first_within: float | None) -> list[Any]:
    """The calls' results. It raises as soon as any fails or lags, or if none ends within `first_within` seconds."""
    start = time.monotonic()
    pending = list(calls)
    deadline = None if first_within is None else start + first_within
    while pending:
        finished, pending = ray.wait(pending, timeout=deadline and max(0, deadline - time.monotonic()))
        if not finished:
            raise ClusterError("a rank of the hint's gang didn't answer in time\n  help: check the cluster's nodes")
        ray.get(finished)
        if len(pending) == len(calls) - 1:
            deadline = start + max(PATIENCE, LAG * (time.monotonic() - start))
    return ray.get(list(calls))
