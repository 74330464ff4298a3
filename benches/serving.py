"""The daemon through gRPC: throughput, overload, version swaps and restarts."""

import json
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets
import grpc
from figures import Figure
from grpc_health.v1 import health_pb2, health_pb2_grpc
from processes import CORES, MIB, SOTTO, build, copy_of, inside, measure, own_memory, run, scratch, serving, wide_store

TURNS = 15


def start_load(server: str, cache: Path, callers: int, queries: int) -> subprocess.Popen[bytes]:
    """Starts `sotto load` in the background."""
    flags = ["--server", server, "--cache", str(cache), "--callers", str(callers), "--queries", str(queries), "--json"]
    return subprocess.Popen([str(SOTTO), "load", *flags], stdout=subprocess.PIPE)


def finish(load: subprocess.Popen[bytes]) -> Any:
    """Waits for a load's report. A load ends in an error at the first wrong answer or failed query."""
    output = load.communicate()[0]
    assert load.returncode == 0
    return json.loads(output)


def lone_and_bare(server: str, cache: Path, store: Path) -> tuple[float, float]:
    """The ms of a lone query through the daemon, and of a bare scan.

    They take turns, since the memory's speed drifts, and the turn with the median ratio counts.
    """

    def turn() -> tuple[float, float]:
        lone = finish(start_load(server, cache, 1, 15))["p50_ms"]
        return lone, measure("lookups", CORES, store).json[0]["scan_seconds"] * 1e3

    return sorted((turn() for _ in range(TURNS)), key=lambda times: times[0] / times[1])[TURNS // 2]


def throughput(keys: int) -> Iterator[Figure]:
    """A daemon with one caller, with many and with too many, and its restart."""
    store = wide_store(keys)
    queue = 64
    bare = inside(store, CORES)
    with scratch("cache") as cache, scratch("copies") as copies:
        with serving(store, "--cache", copies, "--queue", queue) as (server, daemon):
            lone, scan = lone_and_bare(server, cache, store)
            detail = f"{lone:.1f} and {scan:.1f} ms"
            yield Figure("Daemon: a lone query / the bare scan", lone / scan, "×", at_most=1.15, detail=detail)
            peak = finish(start_load(server, cache, 32, 1_500))["queries_per_second"]
            kernel = 32 / bare["batch_of_32_seconds"]
            detail = f"{peak:.0f} and {kernel:.0f} queries a second"
            yield Figure(
                "Daemon: 32 callers / the kernel's batched rate", 100 * peak / kernel, "%", at_least=80, detail=detail
            )

            load = start_load(server, cache, 10 * queue, 4_000)
            waits = []
            memory = []
            with grpc.insecure_channel(server.removeprefix("http://"), [("grpc.enable_http_proxy", 0)]) as channel:
                check = health_pb2_grpc.HealthStub(channel).Check
                check(health_pb2.HealthCheckRequest())
                while load.poll() is None:
                    start = time.perf_counter()
                    check(health_pb2.HealthCheckRequest())
                    waits.append(time.perf_counter() - start)
                    memory.append(own_memory(daemon.process.pid) / MIB)
                    time.sleep(0.1)
            overloaded = finish(load)
        detail = f"{10 * queue} callers, `--queue {queue}`; {overloaded['shed']:,} shed; every answer right"
        yield Figure(
            "Daemon, 10× overload: throughput / peak",
            100 * overloaded["queries_per_second"] / peak,
            "%",
            at_least=80,
            detail=detail,
        )
        yield Figure(
            "Daemon, 10× overload: slowest health check",
            max(waits) * 1e3,
            " ms",
            at_most=100,
            detail=f"of {len(waits)}",
        )
        first = max(memory[: len(memory) // 2])
        second = max(memory[len(memory) // 2 :])
        yield Figure(
            "Daemon, 10× overload: memory, second half / first",
            second / first,
            "×",
            at_most=1.1,
            detail=f"{second:.0f} MiB",
        )

        start = time.perf_counter()
        with serving(store, "--cache", copies):
            ready = time.perf_counter() - start
    detail = f"{ready * 1e3:.0f} and {bare['hash_seconds'] * 1e3:.0f} ms"
    yield Figure(
        "Daemon: restart from its cache / hashing that", ready / bare["hash_seconds"], "×", at_most=1.5, detail=detail
    )


def swaps(keys: int) -> Iterator[Figure]:
    """Whether a daemon under load keeps memory or files of the versions that it has left."""
    with copy_of(wide_store(keys)) as store, scratch("cache") as cache, scratch("copies") as copies:
        build(datasets.changed_table(keys), store, "--full")
        with serving(store, "--cache", copies, "--poll", "50ms") as (server, daemon):
            load = start_load(server, cache, 4, 10**9)
            memory_by_swap = []
            files_by_swap = []
            for swap in range(100):
                run([SOTTO, "rollback", store, 1 + swap % 2])
                while f'"version":{swap + 3},'.encode() not in next(copies.glob("*/*.json")).read_bytes():
                    time.sleep(0.02)
                memory_by_swap.append(own_memory(daemon.process.pid) / MIB)
                files_by_swap.append(daemon.process.num_fds())
            assert load.poll() is None, "a query failed"
            load.kill()
            load.wait()
    first_memory = max(memory_by_swap[:25])
    memory = max(memory_by_swap[-25:])
    first_files = max(files_by_swap[:25])
    files = max(files_by_swap[-25:])
    detail = f"no query failed; {memory:.0f} MiB"
    yield Figure(
        "Daemon, 100 swaps under load: memory, last 25 / first", memory / first_memory, "×", at_most=1.1, detail=detail
    )
    yield Figure("Daemon, 100 swaps under load: more open files", files - first_files, at_most=0)
