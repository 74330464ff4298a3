import contextlib
import json
import os
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def binary():
    if "SOTTO_BINARY" in os.environ:
        return Path(os.environ["SOTTO_BINARY"]).resolve()
    # With the features of `cargo test --workspace`, so that nothing is compiled twice.
    subprocess.run(["cargo", "build", "--locked", "--workspace", "--all-targets"], cwd=ROOT, check=True)
    return ROOT / "target" / "debug" / "sotto"


class Sotto:
    """The command, run in a test's own folder."""

    def __init__(self, binary, folder):
        self.binary, self.folder = binary, folder
        # No test may pick up real credentials, or reach a cloud through a proxy.
        foreign = ("AWS_", "GOOGLE_", "AZURE_", "RAY_")
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(foreign) and "proxy" not in k.lower()}
        self.env = inherited | {"XDG_CACHE_HOME": str(folder / "cache")}

    def start(self, *arguments, env=None, **options):
        command = [self.binary, *(a if isinstance(a, bytes) else str(a) for a in arguments)]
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
        root = self.folder / folder
        return {str(path.relative_to(root)): path.stat().st_size for path in root.rglob("*") if path.is_file()}

    def objects(self, folder="store"):
        """The names, which are digests, of a store's shards and hints."""
        return sorted(name for name in self.files(folder) if name.startswith(("public/hints", "private/shards")))

    @contextlib.contextmanager
    def serve(self, *arguments):
        with (self.folder / "daemon.log").open("ab") as log:
            daemon = self.start(
                "serve", *(arguments or ["store"]), "--listen", "127.0.0.1:0", "--poll", "0.05", stderr=log
            )
        with daemon:
            try:
                line = daemon.stdout.readline().decode()
                assert line.startswith("listening on 127.0.0.1:"), (self.folder / "daemon.log").read_text()
                yield "http://" + line.split()[-1]
            finally:
                daemon.terminate()
        assert daemon.returncode == 0

    def get(self, server, *arguments, **options):
        out = self.run("get", "--server", server, "--json", *arguments, status=(0, 1), **options).stdout
        return [json.loads(line) for line in out.splitlines()]

    def values(self, *arguments, store="store"):
        """Each key's value through a daemon of its own, or False if it is absent."""
        with self.serve(store) as server:
            return [line.get("value", line.get("value_base64", False)) for line in self.get(server, *arguments)]


@pytest.fixture
def sotto(binary, tmp_path):
    return Sotto(binary, tmp_path)
