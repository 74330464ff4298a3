"""Running the product's commands, and watching their time and memory. Memory is read from Linux's /proc."""

import json
import os
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from datasets import ROOT, WORK

SOTTO = ROOT / "target" / "release" / "sotto"
CORES = os.cpu_count() or 1
MIB = 1 << 20

Argument = str | int | Path


class Watch:
    """The most memory that a process has held, not counting mapped files, sampled every 5 ms."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.peak = 0
        self._process = process
        threading.Thread(target=self._sample, daemon=True).start()

    def _sample(self) -> None:
        while self._process.returncode is None:
            with suppress(OSError, IndexError):
                status = Path(f"/proc/{self._process.pid}/status").read_text()
                self.peak = max(self.peak, int(status.split("RssAnon:")[1].split()[0]) * 1024)
            time.sleep(0.005)


@dataclass
class Run:
    output: bytes
    seconds: float
    memory: int

    @property
    def json(self) -> Any:
        return json.loads(self.output)


def run(command: Sequence[Argument], **environment: str) -> Run:
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, env=os.environ | environment)
    watch = Watch(process)
    output = process.communicate()[0]
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Run(output, time.perf_counter() - start, watch.peak)


@contextmanager
def scratch(name: str) -> Iterator[Path]:
    """A path where nothing is, before or after."""
    path = WORK / "scratch" / name
    shutil.rmtree(path, ignore_errors=True)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


def build(source: Path, store: Path, *flags: Argument, key: str = "key", sotto: Path = SOTTO) -> Run:
    return run([sotto, "build", source, "--key", key, "--to", store, "--json", *flags])


def inside(store: Path, threads: int) -> Any:
    """The figures of `sotto-bench`."""
    return run([SOTTO.with_name("sotto-bench"), store, threads]).json


@contextmanager
def serving(store: Path, *flags: Argument) -> Iterator[tuple[str, Watch]]:
    command = [SOTTO, "serve", store, "--listen", "127.0.0.1:0", *flags]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as daemon:
        try:
            watch = Watch(daemon)
            assert daemon.stdout is not None
            yield "http://" + daemon.stdout.readline().decode().split()[-1], watch
        finally:
            daemon.terminate()
