"""The clients' own work: prepared queries, large batches, and the browser beside native code."""

import gzip
import statistics
import sys
from collections.abc import Iterator

import datasets
from figures import Figure
from processes import SOTTO, inside, run, scratch, serving, wide_store

WEB = datasets.ROOT / "client" / "web"
BATCH = 1024
SINGLES = 64

PREPARE_IN_A_PAGE = """async (server) => {
    const { Client } = await import("/dist/index.js");
    const client = await Client.connect(server, { prepared: 0 });
    const times = [];
    const key = new Uint8Array(32);
    for (let round = 0; round < 11; round++) {
        await client.get(key);
        const start = performance.now();
        await client.prepare(1);
        times.push(performance.now() - start);
    }
    return times;
}"""


def native(keys: int) -> Iterator[Figure]:
    """A native client's work for one query, and what a large batch saves the daemon."""
    store = wide_store(keys)
    one = inside(store, 1)
    yield Figure(
        "Client: own work with a prepared query", (one["aim_seconds"] + one["decode_seconds"]) * 1e3, " ms", at_most=1
    )
    alone = one["prepare_seconds"]
    together = one["prepare_batch_seconds"] / one["batch"]
    for name, time, target in [("one query", alone, 2.5), ("each of 16", together, 0.3)]:
        detail = f"{time * 1e3:.1f} ms"
        yield Figure(
            f"Client: preparing {name} / a scan, 1 thread",
            time / one["scan_seconds"],
            "×",
            at_most=target,
            detail=detail,
        )

    wanted = datasets.first_rows(datasets.random_table(keys, 1024), BATCH)
    with scratch("cache") as cache, serving(store) as (server, daemon):
        load = [str(SOTTO), "load", "--server", server, "--cache", str(cache), "--queries"]
        run([*load, 1])
        start = daemon.cpu_seconds()
        run([*load, SINGLES])
        single = (daemon.cpu_seconds() - start) / SINGLES
        start = daemon.cpu_seconds()
        get = run(
            [SOTTO, "get", "--batch", "--hex", *(key.hex() for key in wanted), "--server", server, "--cache", cache]
        )
        batch = daemon.cpu_seconds() - start
    assert get.output == b"".join(value + b"\n" for value in wanted.values())
    detail = f"{batch:.1f} s of the daemon's CPU; {get.seconds:.0f} s in all; {get.errors.splitlines()[-1]}"
    yield Figure(
        "1,024 single lookups / `get --batch`, for the daemon", BATCH * single / batch, "×", at_least=12, detail=detail
    )


def browser(keys: int) -> Iterator[Figure]:
    """The size of the wasm file, and preparing a query in Chromium beside native code."""
    sys.path.append(str(datasets.ROOT / "tests"))
    from support.browser import chromium, site

    size = len(gzip.compress((WEB / "wasm/pkg/sotto_bg.wasm").read_bytes()))
    yield Figure("Browser: the wasm file, with gzip", size / 1e3, " kB", at_most=500)
    store = wide_store(keys)
    with site(WEB) as origin, serving(store, "--allow-origin", origin) as (server, _), chromium() as chrome:
        page = chrome.new_page()
        page.goto(origin)
        in_browser = statistics.median(page.evaluate(PREPARE_IN_A_PAGE, server))
    in_native = inside(store, 1)["prepare_seconds"] * 1e3
    yield Figure(
        "Browser: preparing a query / native, 1 thread",
        in_browser / in_native,
        "×",
        at_most=6,
        detail=f"{in_browser:.0f} and {in_native:.0f} ms",
    )
