"""The benchmarks' data. It is seeded, and kept between runs.

Wide is the table that most benchmarks use: random 32-byte keys, each with a random value of 1 KiB.
"""

import os
import random
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

ROOT = Path(__file__).resolve().parent.parent
WORK = Path(os.environ.get("SOTTO_BENCH_FOLDER", ROOT / ".work" / "bench"))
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
    """Random keys and values in one Parquet file, with pyarrow's defaults."""

    def write(path: Path) -> None:
        with pq.ParquetWriter(path, SCHEMA) as writer:
            for rows in random_rows(count, value_bytes):
                writer.write_table(rows)

    return kept(f"{count}x{value_bytes}.parquet", write)


def numbers(count: int) -> Path:
    """A Parquet file whose only column is the keys 0, 1, 2 and so on."""
    return kept(f"{count}-numbers.parquet", lambda path: pq.write_table(pa.table({"key": range(count)}), path))


def small_files(count: int, value_bytes: int, files: int) -> Path:
    """The rows of `random_table`, in a folder of many files."""

    def write(path: Path) -> None:
        path.mkdir(exist_ok=True)
        rows = pa.concat_tables(random_rows(count, value_bytes))
        for file in range(files):
            start = count * file // files
            end = count * (file + 1) // files
            pq.write_table(rows.slice(start, end - start), path / f"{file:05}.parquet")

    return kept(f"{count}x{value_bytes}-in-{files}", write)


def changes(keys: pa.ChunkedArray, count: int, day: int) -> tuple[list[int], pa.Table]:
    """The numbers of some of Wide's rows, and those rows with new values."""
    rows = random.Random(day).sample(range(len(keys)), count)
    return rows, next(random_rows(count, 1024, seed=day)).set_column(0, "key", keys.take(rows))


def changed_table(count: int) -> Path:
    """Wide with the changes of day 1."""

    def write(path: Path) -> None:
        table = pq.read_table(random_table(count, 1024))
        rows, new = changes(table["key"], count // 100, day=1)
        replaced = {row: count + place for place, row in enumerate(rows)}
        table = pa.concat_tables([table, new]).take([replaced.get(row, row) for row in range(count)])
        pq.write_table(table, path, row_group_size=1 << 17)

    return kept(f"{count}x1024-changed.parquet", write)


def first_rows(source: Path, count: int) -> dict[bytes, bytes]:
    """The values of a Parquet file's first rows, by key."""
    return {row["key"]: row["value"] for row in next(pq.ParquetFile(source).iter_batches(count)).to_pylist()}


def flat(source: Path) -> Path:
    """A Parquet file's rows as bare bytes, for the peer."""

    def write(path: Path) -> None:
        path.write_bytes(b"".join(row["key"] + row["value"] for row in pq.read_table(source).to_pylist()))

    return kept(f"{source.stem}.flat", write)


def diagnosis_codes() -> Path:
    """The ICD-10-CM codes and their descriptions, in a Parquet file."""
    script = ROOT / "examples" / "icd10.py"
    return kept("codes.parquet", lambda path: subprocess.run([sys.executable, script, path], check=True))
