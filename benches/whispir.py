"""`whispir` beside `simple`, and its trade of traffic against time."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import datasets
import plots
import psutil
from figures import Figure
from processes import (
    SOTTO,
    build,
    lookup_bytes,
    measure,
    own_memory,
    plan,
    run,
    scratch,
    serving,
    synthetic,
    wide_store,
)


def fits(table_bytes: int) -> bool:
    """Whether this machine has the memory to scan a table of this size."""
    return bool(table_bytes < 0.6 * psutil.virtual_memory().total)


def serve_one(source: Path, store: Path) -> tuple[float, int]:
    """The time of a whole `sotto get` from a daemon of one thread, and that daemon's memory beyond its mapping."""
    [(key, value)] = datasets.first_rows(source, 1).items()
    with scratch("cache") as cache, serving(store, "--threads", 1) as (server, daemon):
        gets = [run([SOTTO, "get", "--hex", key.hex(), "--server", server, "--cache", cache]) for _ in range(3)]
        assert all(get.output == value + b"\n" for get in gets)
        return min(get.seconds for get in gets), max(daemon.peak, own_memory(daemon.process.pid))


def gibibyte(keys: int) -> Iterator[Figure]:
    """`whispir` beside `simple` on Wide, which is halved until its table fits in memory."""
    while not fits(plan(keys=keys, value_bytes=1024)["whispir"]["table_bytes"]):
        keys //= 2
    source = datasets.random_table(keys, 1024)
    name = f"`whispir`, {keys >> 10:,} MiB"
    with scratch("whispir") as store:
        sizes = build(source, store, "--scheme", "whispir").json
        own, simple = measure("lookups", 1, store, wide_store(keys)).json
        seconds, memory = serve_one(source, store)
    detail = f"{sizes['query_bytes'] / 1e3:.0f} up, {sizes['answer_bytes'] / 1e3:.0f} down; "
    detail += f"manifest {sizes['manifest_bytes'] / 1e3:.0f}"
    yield Figure(f"{name}: query + answer", lookup_bytes(sizes) / 1e3, " kB", at_most=1000, detail=detail)
    client = own["prepare_seconds"] + own["aim_seconds"] + own["decode_seconds"]
    detail = f"{own['scan_seconds'] * 1e3:.0f} and {simple['scan_seconds'] * 1e3:.0f} ms; "
    detail += f"a plain read of its table {own['read_seconds'] * 1e3:.0f} ms"
    yield Figure(
        f"{name}: daemon's time / `simple`'s, 1 thread",
        own["scan_seconds"] / simple["scan_seconds"],
        "×",
        at_most=20,
        detail=detail,
    )
    detail = (
        f"{sizes['table_bytes'] / 1e9:.1f} GB mapped and {memory / 1e6:.0f} MB more; built in {sizes['seconds']:.0f} s"
    )
    yield Figure(
        f"{name}: daemon's memory / values",
        (sizes["table_bytes"] + memory) / (keys * 1024),
        "×",
        at_most=20,
        detail=detail,
    )
    yield Figure(
        f"{name}: `sotto get`, start to value",
        seconds * 1e3,
        " ms",
        detail=f"the client's own work: {client * 1e3:.1f} ms",
    )


def blocklist(keys: int) -> Iterator[Figure]:
    """The daemon's time for one lookup in a large set of hashes."""
    source = datasets.random_table(16 * keys, 32)
    with scratch("blocklist") as store:
        sizes = build(source, store, "--scheme", "whispir", "--set").json
        [one] = measure("lookups", 1, store).json
    detail = f"query + answer {lookup_bytes(sizes) / 1e3:.0f} kB; {sizes['table_bytes'] / 1e9:.1f} GB mapped; "
    detail += f"built in {sizes['seconds']:.0f} s"
    yield Figure(
        "`whispir`, a blocklist of 2^24 hashes: daemon's time, 1 thread",
        one["scan_seconds"] * 1e3,
        " ms",
        detail=detail,
    )


def trade(keys: int) -> Iterator[Figure]:
    """The daemon's time for each `--max-traffic`, and the number of lookups from which `simple` is cheaper."""
    plans = {
        most: plan(keys=keys, value_bytes=1024, max_traffic=most)["whispir"]
        for most in range(400_000, 1_500_000, 100_000)
    }
    usable = {
        lookup_bytes(sizes): most
        for most, sizes in plans.items()
        if "refusal" not in sizes and fits(sizes["table_bytes"])
    }
    times = synthetic(
        [{"keys": keys, "value_bytes": 1024, "scheme": "whispir", "max_traffic": most} for most in usable.values()]
    )
    points = [(traffic, one["scan_seconds"]) for traffic, one in zip(usable, times, strict=True)]
    plots.trade(points)
    detail = "; ".join(f"{traffic / 1e3:.0f} kB in {seconds:.2f} s" for traffic, seconds in points)
    yield Figure(
        "`whispir`, Wide: the least `--max-traffic` that fits in memory", points[0][0] / 1e3, " kB", detail=detail
    )

    def is_simple_cheaper(lookups: int, cost: str) -> bool:
        schemes = plan(keys=keys, value_bytes=1024, lookups=lookups)
        return bool(schemes["simple"][cost] < schemes["whispir"][cost])

    by_bytes = next(lookups for lookups in itertools.count(1) if is_simple_cheaper(lookups, "traffic_bytes"))
    by_time = next(lookups for lookups in itertools.count(1) if is_simple_cheaper(lookups, "total_seconds"))
    yield Figure(
        "Wide: lookups of a version from which `simple` takes less traffic",
        by_bytes,
        detail=f"less time, at 100 Mbit/s, from {by_time}",
    )
