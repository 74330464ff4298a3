import contextlib
import json
import os
import random
import re
import subprocess
import time
import urllib.request
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

SEED = "5e" * 32


def eventually(holds, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := holds()):
        assert time.monotonic() < deadline, "it never came to hold"
        time.sleep(0.01)
    return result


def flip_a_bit(path):
    damaged = bytearray(path.read_bytes())
    damaged[len(damaged) // 2] ^= 0x80
    path.write_bytes(damaged)


def random_values(count, length, seed=1):
    generator = random.Random(seed)
    return [generator.randbytes(length // 2).hex() for _ in range(count)]


class Daemon(str):
    """A daemon's URL, which also knows its process, log and metrics."""

    @property
    def address(self):
        return self.removeprefix("http://")

    def metric(self, name):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{self.watch}/metrics") as reply:
            found = re.search(rf"^sotto_{re.escape(name)} (\S+)$", reply.read().decode(), re.MULTILINE)
        return float(found[1]) if found else 0


class Sotto:
    """The command, run in a test's own folder."""

    def __init__(self, command, folder, **env):
        self.command, self.folder = command, folder
        # No test may pick up real credentials, or reach a cloud through a proxy.
        foreign = ("AWS_", "GOOGLE_", "AZURE_", "RAY_", "SOTTO_")
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(foreign) and "proxy" not in k.lower()}
        self.env = inherited | {"XDG_CACHE_HOME": str(folder / "cache"), "XDG_STATE_HOME": str(folder / "state")} | env

    def start(self, *arguments, env=None, **options):
        command = [*self.command, *(a if isinstance(a, bytes) else str(a) for a in arguments)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen(command, cwd=self.folder, env=self.env | (env or {}), **options)

    def run(self, *arguments, status=0, stdin=b"", env=None):
        process = self.start(*arguments, env=env, stdin=subprocess.PIPE)
        out, err = process.communicate(stdin)
        err = err.decode(errors="replace")
        assert "panicked" not in err and "Traceback" not in err, err
        assert process.returncode in (status if isinstance(status, tuple) else (status,)), err
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def fails(self, *arguments, **options):
        """The error message of a command that must fail."""
        result = self.run(*arguments, status=2, **options)
        assert result.stdout == b""
        return result.stderr[result.stderr.index("error:") :]

    def write(self, name="data.parquet", options=None, **columns):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), self.folder / name, **(options or {}))
        return name

    def build(self, *arguments, key="k", to="store", **options):
        return json.loads(self.run("build", *arguments, "--key", key, "--to", to, "--json", **options).stdout)

    def refuses(self, *arguments, key="k", to="store", **options):
        """The error message of a build that must fail and leave the store as it was."""
        before = self.files(to)
        message = self.fails("build", *arguments, "--key", key, "--to", to, **options)
        assert self.files(to) == before
        return message

    def files(self, folder="store"):
        """Sizes by name. A running process may remove files and folders during the walk."""
        root, sizes = self.folder / folder, {}
        for parent, _, names in os.walk(root):
            for name in names:
                with contextlib.suppress(FileNotFoundError):
                    sizes[os.path.relpath(f"{parent}/{name}", root)] = Path(parent, name).stat().st_size
        return sizes

    def objects(self, folder="store"):
        """The names, which are digests, of a store's shards and hints."""
        return sorted(name for name in self.files(folder) if name.startswith(("public/hints", "private/shards")))

    @contextlib.contextmanager
    def serve(self, *arguments, env=None):
        log = self.folder / f"daemon-{time.monotonic_ns()}.log"
        usual = {"SOTTO_LISTEN": "127.0.0.1:0", "SOTTO_METRICS": "127.0.0.1:0", "SOTTO_POLL": "50ms"}
        with log.open("wb") as sink:
            process = self.start("serve", *(arguments or ["store"]), stderr=sink, env=usual | (env or {}))
        with process:
            try:
                line = process.stdout.readline().decode()
                assert line.startswith("listening on 127.0.0.1:"), log.read_text()
                daemon = Daemon("http://" + line.split()[-1])
                daemon.process, daemon.log = process, log
                daemon.watch = "http://" + process.stdout.readline().decode().split()[-1]
                yield daemon
            finally:
                process.terminate()
        assert process.returncode in (0, -9) and "panicked" not in log.read_text()

    def get(self, server, *arguments, **options):
        out = self.run("get", "--server", server, "--json", *arguments, status=(0, 1), **options).stdout
        return [json.loads(line) for line in out.splitlines()]

    def values(self, *arguments, store="store"):
        """Each key's value through a daemon of its own, or False if it is absent."""
        with self.serve(store) as server:
            return [line.get("value", line.get("value_base64", False)) for line in self.get(server, *arguments)]
