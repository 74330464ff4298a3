"""Running the product's commands, and watching their time and memory. Memory is read from Linux's /proc."""

import functools
import itertools
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from datasets import ROOT, WORK, random_table

Argument = str | int | Path

SOTTO = Path(os.environ.get("SOTTO_BINARY", ROOT / "target" / "release" / "sotto"))
PACKAGED: Sequence[Argument] = (sys.executable, "-m", "sotto")
CORES = os.cpu_count() or 1
MIB = 1 << 20


def own_memory(pid: int) -> int:
    """A process's memory, not counting mapped files; 0 once it has ended."""
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) * 1024
    return 0


def peak_resident_memory(pid: int) -> int:
    """The most memory that a running process has held, counting the pages of mapped files that it has touched."""
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def brief_peak_memory(command: Sequence[Argument], **environment: str) -> tuple[bytes, int]:
    """What a command printed, and the most memory that it held, not counting mapped files.

    It samples without a pause, for a command so brief that a `Watch` would miss its peak. What the command prints must
    fit in a pipe.
    """
    peak = 0
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=os.environ | environment
    ) as process:
        while process.poll() is None:
            peak = max(peak, own_memory(process.pid))
        output, errors = process.communicate()
    if process.returncode != 0:
        raise RuntimeError(f"{process.args!r} failed:\n{errors.decode()}")
    return output, peak


class Watch:
    """The most memory that a process has held, sampled every 10 ms, and with all its children every half second."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.peak = self.family_peak = 0
        self.process = psutil.Process(process.pid)
        threading.Thread(target=self._sample, args=[process], daemon=True).start()

    def _sample(self, process: subprocess.Popen[bytes]) -> None:
        for tick in itertools.takewhile(lambda _: process.returncode is None, itertools.count()):
            self.peak = max(self.peak, own := own_memory(process.pid))
            with suppress(psutil.Error):
                children = self.process.children(recursive=True) if tick % 50 == 49 else []
                self.family_peak = max(self.family_peak, own + sum(own_memory(child.pid) for child in children))
            time.sleep(0.01)

    def cpu_seconds(self) -> float:
        return float(sum(self.process.cpu_times()[:2]))


@dataclass
class Run:
    """What a command printed, how long it took, and the most memory that it held, alone and with its children."""

    output: bytes
    errors: str
    seconds: float
    memory: int
    family_memory: int

    @property
    def json(self) -> Any:
        return json.loads(self.output)


def run(command: Sequence[Argument], **environment: str) -> Run:
    """Runs a command with these variables added to the environment, and raises if it fails."""
    start = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=os.environ | environment
    )
    watch = Watch(process)
    output, errors = process.communicate()
    if process.returncode != 0:
        raise RuntimeError(f"{process.args!r} failed:\n{errors.decode()}")
    return Run(output, errors.decode(), time.perf_counter() - start, watch.peak, watch.family_peak)


@contextmanager
def scratch(name: str) -> Iterator[Path]:
    """A path where nothing is, before or after."""
    path = WORK / "scratch" / name
    shutil.rmtree(path, ignore_errors=True)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


def build(
    source: Path,
    store: Path,
    *flags: Argument,
    key: str = "key",
    sotto: Sequence[Argument] = (SOTTO,),
    **environment: str,
) -> Run:
    """Runs `sotto build`, whose report is the result's `json`."""
    return run([*sotto, "build", source, "--key", key, "--to", store, "--json", *flags], **environment)


def plan(**flags: Argument) -> Any:
    """Each scheme's sizes, by its name. An empty value makes a bare flag."""
    given = [f"--{name.replace('_', '-')}{f'={value}' if value != '' else ''}" for name, value in flags.items()]
    return {one["scheme"]: one for one in run([SOTTO, "plan", "--json", *given]).json["schemes"]}


def lookup_bytes(sizes: Any) -> int:
    """The bytes of one query and its answer, from a build's report or a plan."""
    return int(sizes["query_bytes"] + sizes["answer_bytes"])


def measure(*arguments: Argument, **environment: str) -> Run:
    """Runs one of the measurements of `sotto-bench`."""
    return run([SOTTO.with_name("sotto-bench"), *arguments], **environment)


def synthetic(cases: Sequence[dict[str, Any]]) -> Any:
    """The size and the scan's time of a made-up table for each case."""
    return measure("synthetic", json.dumps(cases)).json if cases else []


def write_seconds(size: int) -> float:
    """What it takes this machine just to write and sync so many bytes, on all cores."""
    block = bytes(4 << 20)

    def write(path: Path) -> None:
        with path.open("wb", buffering=0) as file:
            for _ in range(0, size // CORES, len(block)):
                file.write(block)
            os.fsync(file.fileno())

    with scratch("written") as folder, ThreadPoolExecutor(CORES) as threads:
        folder.mkdir(parents=True)
        start = time.perf_counter()
        list(threads.map(write, [folder / str(core) for core in range(CORES)]))
        return time.perf_counter() - start


def wide_store(keys: int, scheme: str = "simple") -> Path:
    """Wide, built once with each scheme for all the benchmarks that only read it. `run.py` removes it."""
    return shared_store(random_table(keys, 1024), scheme)


@functools.cache
def shared_store(source: Path, scheme: str) -> Path:
    """A store that is built at the first call for this source and scheme."""
    store = WORK / "scratch" / f"shared-{source.stem}-{scheme}"
    shutil.rmtree(store, ignore_errors=True)
    build(source, store, "--scheme", scheme)
    return store


@contextmanager
def copy_of(store: Path) -> Iterator[Path]:
    """A store that can be built on. Objects never change, so the copy is made of links."""
    with scratch("copy") as copy:
        shutil.copytree(store, copy, copy_function=os.link)
        yield copy


@functools.cache
def inside(store: Path, threads: int, kernel: str = "") -> Any:
    """All that `sotto-bench` measures on a table of `simple`. Without a `kernel`, the machine's best is used."""
    return measure("everything", threads, store, SOTTO_KERNEL=kernel).json


@contextmanager
def serving(store: Path, *flags: Argument) -> Iterator[tuple[str, Watch]]:
    """Runs a daemon, and gives its URL and a watch on it."""
    command = [SOTTO, "serve", store, "--listen", "127.0.0.1:0", "--log-level", "warn", *flags]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as daemon:
        try:
            watch = Watch(daemon)
            assert daemon.stdout is not None
            yield "http://" + daemon.stdout.readline().decode().split()[-1], watch
        finally:
            daemon.terminate()
