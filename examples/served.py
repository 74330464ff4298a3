"""What the examples share: a table that is built in a folder and served from it."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq


class Served:
    def __init__(self, sotto: str, folder: Path, server: str, sizes: Any) -> None:
        self.sotto, self.folder, self.server, self.sizes = sotto, folder, server, sizes

    def has(self, keys: list[bytes], client: str = "client") -> list[bool]:
        """Each name stands for a client with a cache of its own."""
        command = [
            self.sotto,
            "get",
            "--hex",
            "--keys-file",
            "-",
            "--server",
            self.server,
            "--cache",
            str(self.folder / client),
        ]
        get = subprocess.run(command, input="\n".join(key.hex() for key in keys), capture_output=True, text=True)
        if get.returncode > 1:
            raise SystemExit(get.stderr)
        return [line == "true" for line in get.stdout.splitlines()]


@contextmanager
def serve_set(sotto: str, folder: Path, keys: list[bytes], *flags: str) -> Iterator[Served]:
    source, store = folder / "keys.parquet", folder / "store"
    pq.write_table(pa.table({"key": keys}), source)
    sizes = json.loads(
        subprocess.check_output([sotto, "build", source, "--key", "key", "--to", store, "--set", "--json", *flags])
    )
    serve = [sotto, "serve", str(store), "--listen", "127.0.0.1:0", "--log-level", "warn"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as daemon:
        try:
            assert daemon.stdout is not None
            yield Served(sotto, folder, daemon.stdout.readline().split()[-1], sizes)
        finally:
            daemon.terminate()
