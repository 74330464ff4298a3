"""`packed` beside `simple` and beside the crate `ipir-sp`, and its client in a browser."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import datasets
import pyarrow.parquet as pq
from clients import PREPARE_IN_A_PAGE, WEB
from figures import Figure
from processes import (
    CORES,
    MIB,
    SOTTO,
    Argument,
    Run,
    brief_peak_memory,
    build,
    lookup_bytes,
    measure,
    peak_resident_memory,
    run,
    scratch,
    serving,
    wide_store,
)
from relay import counting_relay

PEER = datasets.ROOT / "benches/peer/target/release/sotto-ipir-sp-bench"
PACKED = ("--scheme", "packed")
# How often the two sides of a ratio take turns, where each is a process of its own.
TURNS = 3
# How often `sotto get` runs to find its memory.
MEMORY_RUNS = 5
# The keys in a table that is so small that its client's memory is only that of the command itself.
TINY_KEYS = 16
# How many lookups a page makes in each turn.
PAGE_LOOKUPS = 21

CONNECT_IN_A_PAGE = """async (server) => {
    const { Client } = await import("/dist/index.js");
    globalThis.client = await Client.connect(server, { prepared: 0, refresh: "when-gone" });
    await client.refresh();
}"""
LOOK_UP_IN_A_PAGE = """async (keyBytes) => {
    const key = new Uint8Array(keyBytes);
    const start = performance.now();
    const value = await client.get(key);
    const milliseconds = performance.now() - start;
    return [milliseconds, Array.from(value)];
}"""
# The browser may record a request only after the client has read the response, so this waits for the record.
TAKE_REQUEST_TIME_IN_A_WORKER = """async () => {
    for (let tries = 0; tries < 500; tries++) {
        const request = performance.getEntriesByType("resource").find(({ name }) => name.endsWith("/Query"));
        if (request) {
            performance.clearResourceTimings();
            return request.duration;
        }
        await new Promise((resolve) => setTimeout(resolve, 10));
    }
    throw new Error("the browser has recorded no query");
}"""


@dataclass
class Entry:
    """A key of a table, as arguments of `sotto get`, and its value."""

    key_arguments: list[str]
    value: bytes

    @staticmethod
    def first_of(source: Path) -> "Entry":
        """The first entry of a table of random keys and values."""
        [(key, value)] = datasets.first_rows(source, 1).items()
        return Entry(["--hex", key.hex()], value)

    def get_command(self, server: str, cache: Path) -> list[Argument]:
        """The command that looks the key up."""
        return [SOTTO, "get", *self.key_arguments, "--server", server, "--cache", cache]

    def check(self, output: bytes) -> None:
        """Fails unless `sotto get` has printed the value."""
        assert output == self.value + b"\n", "a lookup gave a wrong value"


def client_seconds(times: Any) -> float:
    """A client's work for a lookup with nothing prepared, from the times that `sotto-bench lookups` gives a store."""
    return float(times["prepare_seconds"] + times["aim_seconds"] + times["decode_seconds"])


def both_times(first_seconds: float, second_seconds: float) -> str:
    """The two times of a ratio, for its figure's detail."""
    return f"{first_seconds * 1e3:,.1f} and {second_seconds * 1e3:,.1f} ms"


def beside_simple(keys: int) -> Iterator[Figure]:
    """The traffic of `packed` on Wide and on the diagnosis codes, and its time and memory beside `simple`'s."""
    source = datasets.random_table(keys, 1024)
    yield from wide_traffic(source)
    yield codes_traffic()
    yield from builds(source)
    store = wide_store(keys, "packed")
    simple_store = wide_store(keys)
    yield from lookup_times(store, simple_store)
    yield daemon_memory(store, simple_store)
    yield from client_memory(store, Entry.first_of(source))


def wide_traffic(source: Path) -> Iterator[Figure]:
    """The sizes that a build of Wide reports, and a first lookup on the wire."""
    with scratch("packed") as store:
        sizes = build(source, store, *PACKED).json
        detail = f"{sizes['rows']:,} rows × {sizes['columns']:,} columns"
        yield Figure("`packed`, Wide: hint", sizes["hint_bytes"] / 1e3, " kB", at_most=135, detail=detail)
        detail = f"{sizes['query_bytes'] / 1e3:.1f} up, {sizes['answer_bytes'] / 1e3:.1f} down"
        yield Figure("`packed`, Wide: query + answer", lookup_bytes(sizes) / 1e3, " kB", at_most=200, detail=detail)
        yield first_lookup("Wide", store, sizes, Entry.first_of(source), most_kilobytes=340)


def codes_traffic() -> Figure:
    """A first lookup on the wire, in a real table whose values differ in length."""
    source = datasets.diagnosis_codes()
    [row] = pq.read_table(source).slice(0, 1).to_pylist()
    entry = Entry([row["code"]], row["description"].encode())
    with scratch("codes") as store:
        sizes = build(source, store, "--value", "description", *PACKED, key="code").json
        return first_lookup("diagnosis codes", store, sizes, entry, most_kilobytes=60)


def first_lookup(name: str, store: Path, sizes: Any, entry: Entry, most_kilobytes: float) -> Figure:
    """All that crosses the connection while `sotto get`, with an empty cache, looks one key up."""
    with scratch("cache") as cache, serving(store) as (server, _), counting_relay(server) as (relay, traffic):
        entry.check(run(entry.get_command(relay, cache)).output)
    assert traffic.total > sizes["hint_bytes"] + lookup_bytes(sizes), "some traffic went past the relay"
    detail = f"{sum(traffic.up) / 1e3:.1f} up, {sum(traffic.down) / 1e3:.1f} down. Of that, "
    detail += ", ".join(
        f"{part} {sizes[f'{part}_bytes'] / 1e3:.1f}" for part in ("manifest", "hint", "query", "answer")
    )
    title = f"`packed`, {name}: a new client's first lookup, on the wire"
    return Figure(title, traffic.total / 1e3, " kB", at_most=most_kilobytes, detail=detail)


def timed_build(source: Path, *flags: Argument) -> Run:
    """A build into a new store, which is removed at once."""
    with scratch("timed") as store:
        return build(source, store, *flags)


def builds(source: Path) -> Iterator[Figure]:
    """All of `sotto build`, on all cores. The schemes take turns, and the turn with the median ratio counts."""
    turns = [(timed_build(source, *PACKED), timed_build(source)) for _ in range(TURNS)]
    own, simple = sorted(turns, key=lambda turn: turn[0].seconds / turn[1].seconds)[TURNS // 2]
    stages = [f"{stage['stage']} {stage['seconds']:.1f}" for stage in own.json["stages"] if stage["seconds"] >= 0.05]
    detail = f"{own.seconds:.1f} and {simple.seconds:.1f} s; {', '.join(stages)}"
    yield Figure("`packed`, Wide: build / `simple`'s", own.seconds / simple.seconds, "×", at_most=0.5, detail=detail)
    memory = max(built.memory for built, _ in turns)
    yield Figure("`packed`, Wide: build's memory", memory / MIB, " MiB", at_most=2048)


def lookup_times(store: Path, simple_store: Path) -> Iterator[Figure]:
    """The daemon's time on one thread and on all cores, and the client's on one thread."""
    for threads in sorted({1, CORES}):
        own, simple = measure("lookups", threads, store, simple_store).json
        own_batch, simple_batch = measure("batches", threads, store, simple_store).json
        for queries, own_seconds, simple_seconds in [
            ("one query", own["scan_seconds"], simple["scan_seconds"]),
            ("32 queries", own_batch["batch_of_32_seconds"], simple_batch["batch_of_32_seconds"]),
        ]:
            title = f"`packed`, Wide: daemon's time for {queries} / `simple`'s, {threads} thread{'s' * (threads > 1)}"
            detail = both_times(own_seconds, simple_seconds)
            yield Figure(title, own_seconds / simple_seconds, "×", at_most=1.25, detail=detail)
        if threads == 1:
            title = "`packed`, Wide: `simple`'s client's work for a lookup / this one's, 1 thread"
            steps = [f"{step} {own[f'{step}_seconds'] * 1e3:.2f}" for step in ("prepare", "aim", "decode")]
            detail = f"{both_times(client_seconds(simple), client_seconds(own))}; {', '.join(steps)}"
            yield Figure(title, client_seconds(simple) / client_seconds(own), "×", at_least=15, detail=detail)


def daemon_memory(store: Path, simple_store: Path) -> Figure:
    """The peak memory of each scheme's daemon, its mapped table included, once it has served 32 callers."""

    def peak(served: Path) -> int:
        with scratch("cache") as cache, serving(served) as (server, daemon):
            run([SOTTO, "load", "--server", server, "--cache", cache, "--callers", 32, "--queries", 128])
            return peak_resident_memory(daemon.process.pid)

    own = peak(store)
    simple = peak(simple_store)
    title = "`packed`, Wide: daemon's memory with its mapping / `simple`'s"
    return Figure(title, own / simple, "×", at_most=1.25, detail=f"{own / MIB:,.0f} and {simple / MIB:,.0f} MiB")


def client_memory(store: Path, entry: Entry) -> Iterator[Figure]:
    """The memory of the whole `sotto get`.

    The command's allocator asks for huge pages, and so takes several of 2 MiB whatever the table. What the client
    needs shows only without them.
    """
    needed = memory_of_get(store, entry, MIMALLOC_ALLOW_THP="0")
    yield Figure("`packed`, Wide: memory of `sotto get`, without huge pages", needed / MIB, " MiB", at_most=10)
    tiny_source = datasets.random_table(TINY_KEYS, 1024)
    with scratch("tiny") as tiny_store:
        build(tiny_source, tiny_store, *PACKED)
        tiny = memory_of_get(tiny_store, Entry.first_of(tiny_source))
    detail = f"for a table of {TINY_KEYS} keys: {tiny / MIB:.1f} MiB"
    yield Figure("`packed`, Wide: the same with them", memory_of_get(store, entry) / MIB, " MiB", detail=detail)


def memory_of_get(store: Path, entry: Entry, **environment: str) -> int:
    """The most memory that `sotto get` takes in a few runs, each with an empty cache."""
    peaks = []
    # A daemon of one thread leaves a core free for watching the client.
    with serving(store, "--threads", 1) as (server, _):
        for _ in range(MEMORY_RUNS):
            with scratch("cache") as cache:
                output, peak = brief_peak_memory(entry.get_command(server, cache), **environment)
            entry.check(output)
            peaks.append(peak)
    return max(peaks)


def browser(keys: int) -> Iterator[Figure]:
    """A client's work for a lookup with nothing prepared, in Chromium beside native code.

    In the browser that is the time of a page's `get`, less the time of its request by the Resource Timing API. So it
    includes the messages between the page and its worker, and gRPC-Web's framing. Native code is timed without either.
    Preparing a query is most of the arithmetic and has little of that overhead, so it is also compared alone.
    """
    sys.path.append(str(datasets.ROOT / "tests"))
    from support.browser import chromium, site

    store = wide_store(keys, "packed")
    [(key, value)] = datasets.first_rows(datasets.random_table(keys, 1024), 1).items()
    with site(WEB) as origin, serving(store, "--allow-origin", origin) as (server, _), chromium() as chrome:
        page = chrome.new_page()
        page.goto(origin)
        with page.expect_worker() as started:
            page.evaluate(CONNECT_IN_A_PAGE, server)
        worker = started.value

        def seconds_in_browser() -> float:
            lookup_ms, found = page.evaluate(LOOK_UP_IN_A_PAGE, list(key))
            assert bytes(found) == value, "a lookup gave a wrong value"
            return float(lookup_ms - worker.evaluate(TAKE_REQUEST_TIME_IN_A_WORKER)) / 1e3

        lookup_turns = []
        prepare_turns = []
        for _ in range(TURNS):
            [native] = measure("lookups", 1, store).json
            lookup_turns.append((median(seconds_in_browser() for _ in range(PAGE_LOOKUPS)), client_seconds(native)))
            prepare_turns.append((median(page.evaluate(PREPARE_IN_A_PAGE, server)) / 1e3, native["prepare_seconds"]))
    for work, turns in [("all of a lookup's work", lookup_turns), ("preparing a query", prepare_turns)]:
        browser_seconds, native_seconds = sorted(turns, key=lambda times: times[0] / times[1])[TURNS // 2]
        title = f"`packed`, Wide: {work} in the browser / native, 1 thread"
        detail = both_times(browser_seconds, native_seconds)
        yield Figure(title, browser_seconds / native_seconds, "×", at_most=5, detail=detail)


def peer(keys: int) -> Iterator[Figure]:
    """`packed` on Wide beside two settings of `ipir-sp` for as many bytes, on one thread.

    Ours looks up by key, and the peer by index. The targets are for the peer's fastest setting.
    """
    source = datasets.random_table(keys, 1024)
    for setting in "fastest", "least-traffic":
        # Ours is built just before the peer runs and asked just after, so that like is timed close to like.
        with scratch("peer") as store:
            built = build(source, store, *PACKED, "--threads", 1)
            theirs = run([PEER, setting, str(keys * 1024 / 2**30)]).json
            [ours] = measure("lookups", 1, store).json
        name = f"Beside `ipir-sp`, {setting}, 1 thread"
        has_targets = setting == "fastest"

        for work, our_seconds, their_seconds, target in [
            ("answer", ours["scan_seconds"], theirs["answer_seconds"], 1.5),
            ("build", built.seconds, theirs["build_seconds"], 3),
            ("client's work", client_seconds(ours), theirs["query_seconds"] + theirs["decode_seconds"], 15),
        ]:
            yield Figure(
                f"{name}: {work}, faster by",
                their_seconds / our_seconds,
                "×",
                at_least=target if has_targets else None,
                detail=both_times(our_seconds, their_seconds),
            )

        sizes = built.json
        our_download = sizes["manifest_bytes"] + sizes["hint_bytes"]
        for lookup, our_bytes, their_bytes in [
            ("a first lookup", our_download + lookup_bytes(sizes), theirs["hint_bytes"] + theirs["lookup_bytes"]),
            ("a later lookup", lookup_bytes(sizes), theirs["lookup_bytes"]),
        ]:
            yield Figure(
                f"{name}: bytes of {lookup} / the peer's",
                our_bytes / their_bytes,
                "×",
                at_most=1 if has_targets else None,
                detail=f"{our_bytes / 1e3:.0f} and {their_bytes / 1e3:.0f} kB",
            )
