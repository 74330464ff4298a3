"""Running the `sotto` command as a user would, in a folder and an environment of the test's own."""

import contextlib
import json
import os
import random
import re
import signal
import subprocess
import time
import urllib.request
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

# A value for --seed.
SEED = "5e" * 32


def eventually(holds, seconds=60):
    """Calls `holds` until it returns something true, and returns that. Fails after `seconds`."""
    deadline = time.monotonic() + seconds
    while not (result := holds()):
        assert time.monotonic() < deadline, "it never came to hold"
        time.sleep(0.01)
    return result


def flip_a_bit(path):
    """Damages one bit in the middle of a file."""
    damaged = bytearray(path.read_bytes())
    damaged[len(damaged) // 2] ^= 0x80
    path.write_bytes(damaged)


def random_values(count, length, seed=1):
    """`count` strings of `length` hex digits, which are the same for the same seed."""
    generator = random.Random(seed)
    return [generator.randbytes(length // 2).hex() for _ in range(count)]


class Daemon(str):
    """A daemon's URL, which also knows its process, log and metrics."""

    process: subprocess.Popen
    # The file that has its standard error.
    log: Path
    # The URL under which it serves /metrics and /ready.
    watch: str

    @property
    def address(self):
        """HOST:PORT, as --listen takes it."""
        return self.removeprefix("http://")

    @property
    def metrics_port(self):
        """The port of /metrics and /ready."""
        return int(self.watch.rsplit(":", 1)[1])

    def metric(self, name):
        """The value of a series, named with its labels and without `sotto_`, or 0 if there is none yet."""
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{self.watch}/metrics") as reply:
            found = re.search(rf"^sotto_{re.escape(name)} (\S+)$", reply.read().decode(), re.MULTILINE)
        return float(found[1]) if found else 0


class Sotto:
    """The command, run in a test's own folder."""

    def __init__(self, command, folder, **env):
        self.command = command
        self.folder = folder
        # No test may pick up real credentials, or reach a cloud through a proxy.
        foreign = ("AWS_", "GOOGLE_", "AZURE_", "RAY_", "SOTTO_")
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(foreign) and "proxy" not in name.lower()
        }
        self.env = inherited | {"XDG_CACHE_HOME": str(folder / "cache"), "XDG_STATE_HOME": str(folder / "state")} | env

    def start(self, *arguments, env=None, **options):
        """Starts the command, and returns its process. `options` are those of `subprocess.Popen`."""
        command = [*self.command, *(word if isinstance(word, bytes) else str(word) for word in arguments)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen(command, cwd=self.folder, env=self.env | (env or {}), **options)

    def run(self, *arguments, status=0, stdin=b"", env=None):
        """Runs the command, which must end with `status` or one of several. Only stderr is decoded."""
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
        """Writes the columns as a Parquet file, and returns its name. `options` are those of `pq.write_table`."""
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), self.folder / name, **(options or {}))
        return name

    def build(self, *arguments, key="k", to="store", **options):
        """Runs a build that must succeed, and returns its report."""
        return json.loads(self.run("build", *arguments, "--key", key, "--to", to, "--json", **options).stdout)

    def refuses(self, *arguments, key="k", to="store", **options):
        """The error message of a build that must fail and leave the store as it was."""
        before = self.files(to)
        message = self.fails("build", *arguments, "--key", key, "--to", to, **options)
        assert self.files(to) == before
        return message

    def files(self, folder="store"):
        """The size of each file below a folder, by its path. A running process may remove some during the walk."""
        root = self.folder / folder
        sizes = {}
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
        """Runs a daemon on free ports, by default for `store`, and yields it once it can answer."""
        log = self.folder / f"daemon-{time.monotonic_ns()}.log"
        usual = {"SOTTO_LISTEN": "127.0.0.1:0", "SOTTO_METRICS": "127.0.0.1:0", "SOTTO_POLL": "50ms"}
        with log.open("wb") as sink:
            process = self.start("serve", *(arguments or ["store"]), stderr=sink, env=usual | (env or {}))
        with process:
            try:
                line = process.stdout.readline().decode()
                assert line.startswith("listening on 127.0.0.1:"), log.read_text()
                daemon = Daemon("http://" + line.split()[-1])
                daemon.process = process
                daemon.log = log
                daemon.watch = "http://" + process.stdout.readline().decode().split()[-1]
                yield daemon
            finally:
                process.terminate()
        assert process.returncode in (0, -signal.SIGKILL) and "panicked" not in log.read_text()

    def get(self, server, *arguments, **options):
        """Runs `sotto get --json`, which may miss keys, and returns the object for each key."""
        out = self.run("get", "--server", server, "--json", *arguments, status=(0, 1), **options).stdout
        return [json.loads(line) for line in out.splitlines()]

    def values(self, *arguments, store="store"):
        """Each key's value through a daemon of its own, or False if it is absent."""
        with self.serve(store) as server:
            return [line.get("value", line.get("value_base64", False)) for line in self.get(server, *arguments)]
