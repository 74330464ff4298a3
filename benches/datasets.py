"""The benchmarks' data. It is seeded, and kept between runs."""

import random
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / ".work" / "bench"
KEY_BYTES = 32
SCHEMA = pa.schema([("key", pa.binary(KEY_BYTES)), ("value", pa.binary())])


def kept(name: str, write: Callable[[Path], object]) -> Path:
    """The file or folder of this name, written first if it isn't there."""
    path = WORK / name
    if not path.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        write(partial := path.with_name(f"{name}.partial"))
        partial.rename(path)
    return path


def random_rows(count: int, value_bytes: int, seed: int = 0) -> Iterator[pa.Table]:
    """Random keys and values, about 128 MiB at a time."""
    generator = random.Random(seed)
    step = (128 << 20) // max(value_bytes, 128)
    for start in range(0, count, step):
        rows = min(step, count - start)
        key, value = (
            pa.Array.from_buffers(pa.binary(width), rows, [None, pa.py_buffer(generator.randbytes(rows * width))])
            for width in (KEY_BYTES, value_bytes)
        )
        yield pa.table([key, value.cast(pa.binary())], schema=SCHEMA)


def random_table(count: int, value_bytes: int) -> Path:
    """One Parquet file, with pyarrow's defaults."""

    def write(path: Path) -> None:
        with pq.ParquetWriter(path, SCHEMA) as writer:
            for rows in random_rows(count, value_bytes):
                writer.write_table(rows)

    return kept(f"{count}x{value_bytes}.parquet", write)


def first_row(source: Path) -> tuple[bytes, bytes]:
    row = next(pq.ParquetFile(source).iter_batches(1)).to_pylist()[0]
    return row["key"], row["value"]


def flat(source: Path) -> Path:
    """The same rows as bare bytes, for the peer."""

    def write(path: Path) -> None:
        path.write_bytes(b"".join(row["key"] + row["value"] for row in pq.read_table(source).to_pylist()))

    return kept(f"{source.stem}.flat", write)


def diagnosis_codes() -> Path:
    script = ROOT / "examples" / "icd10.py"
    return kept("codes.parquet", lambda path: subprocess.run([sys.executable, script, path], check=True))
