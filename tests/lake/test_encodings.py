"""The Parquet project's own test files, which aren't ours to ship. `SOTTO_PARQUET_FILES` names their folder."""

import csv
import datetime
import json
import math
import os
import subprocess
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.servers import ROOT

FOLDER = Path(os.environ.get("SOTTO_PARQUET_FILES", ROOT.parent / "shared" / "parquet"))
FILES = sorted(path.name for path in FOLDER.glob("*.parquet") if "corrupt" not in path.name)
pytestmark = pytest.mark.skipif(not FILES, reason=f"the Parquet test files are not in {FOLDER}")


def read(path):
    """Each row's value as a build would store it. These files have no keys, so they are read through an example."""
    command = [ROOT / "target/debug/examples/values", path]
    return [json.loads(line, parse_float=Decimal) for line in subprocess.check_output(command).splitlines()]


def same(found, expected, kind):
    if expected is None or found is None:
        return found is expected
    if pa.types.is_map(kind):
        keys = [key if isinstance(key, str) else json.dumps(key) for key, _ in expected]
        return list(found) == keys and all(
            same(found[k], v, kind.item_type) for k, (_, v) in zip(keys, expected, strict=True)
        )
    if pa.types.is_struct(kind):
        return list(found) == list(expected) and all(same(found[f.name], expected[f.name], f.type) for f in kind)
    if pa.types.is_list(kind):
        return len(found) == len(expected) and all(
            same(a, b, kind.value_type) for a, b in zip(found, expected, strict=True)
        )
    if pa.types.is_floating(kind):
        return found == "NaN" if math.isnan(expected) else kind.to_pandas_dtype()(float(found)) == expected
    if isinstance(expected, datetime.datetime):
        return np.datetime64(found) == np.datetime64(expected.isoformat())
    return found == (expected.hex() if isinstance(expected, bytes) else expected)


@pytest.mark.parametrize("name", [name for name in FILES if not name.startswith("int96")])
def test_every_value_reads_right(binary, name):
    found, listed = read(FOLDER / name), FOLDER / name.replace(".parquet", "_expect.csv")
    if listed.exists():
        expected = list(csv.reader(listed.open()))[1:]
        assert [["" if value is None else str(value) for value in row.values()] for row in found] == expected
    else:
        table = pq.read_table(FOLDER / name)
        assert len(found) == len(table)
        for row, expected in zip(found, table.to_pylist(), strict=True):
            assert same(row, expected, pa.struct(table.schema)), (row, expected)


def test_sparks_int96_reads_right(binary):
    found = [
        row["a"] and int(np.datetime64(row["a"], "us").astype(int)) for row in read(FOLDER / "int96_from_spark.parquet")
    ]
    assert found == [
        1704141296123456,
        1704070800000000,
        253402225200000000,
        1735599600000000,
        None,
        9089380393200000000,
    ]


def test_checksums_and_encryption_are_refused(sotto):
    assert (
        "checksum"
        in sotto.refuses(FOLDER / "datapage_v1-corrupt-checksum.parquet", key="a").split("Parquet:")[1].lower()
    )
    assert "is encrypted" in sotto.refuses(FOLDER / "uniform_encryption.parquet.encrypted")
