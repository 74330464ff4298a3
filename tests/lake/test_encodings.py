"""Every encoding of Parquet, on the Parquet project's own test files.

Those files aren't ours to ship. They are the folder `data` of the repository apache/parquet-testing, at commit 1a2a751,
and the variable `SOTTO_PARQUET_TESTING` says where that folder is. Without it, they are sought in `../shared/parquet`
beside the checkout.
"""

import csv
import datetime
import json
import math
import os
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.servers import ROOT, missing

FOLDER = Path(os.environ.get("SOTTO_PARQUET_TESTING") or ROOT.parent / "shared" / "parquet").resolve()

# The files whose every value is compared. They are listed, so that a folder which lacks one can't pass, and one with
# the repository's other files, some of them broken on purpose, doesn't fail.
READABLE = [
    "alltypes_dictionary.parquet",
    "alltypes_plain.parquet",
    "alltypes_plain.snappy.parquet",
    "alltypes_tiny_pages.parquet",
    "binary.parquet",
    "byte_array_decimal.parquet",
    "byte_stream_split.zstd.parquet",
    "byte_stream_split_extended.gzip.parquet",
    "concatenated_gzip_members.parquet",
    "datapage_v1-snappy-compressed-checksum.parquet",
    "datapage_v2.snappy.parquet",
    "datapage_v2_empty_datapage.snappy.parquet",
    "delta_binary_packed.parquet",
    "delta_byte_array.parquet",
    "delta_encoding_optional_column.parquet",
    "delta_encoding_required_column.parquet",
    "delta_length_byte_array.parquet",
    "fixed_length_byte_array.parquet",
    "fixed_length_decimal.parquet",
    "float16_nonzeros_and_nans.parquet",
    "hadoop_lz4_compressed.parquet",
    "hadoop_lz4_compressed_larger.parquet",
    "int32_decimal.parquet",
    "int32_with_null_pages.parquet",
    "int64_decimal.parquet",
    "list_columns.parquet",
    "lz4_raw_compressed.parquet",
    "lz4_raw_compressed_larger.parquet",
    "nested_lists.snappy.parquet",
    "nested_maps.snappy.parquet",
    "non_hadoop_lz4_compressed.parquet",
    "nullable.impala.parquet",
    "nulls.snappy.parquet",
    "rle_boolean_encoding.parquet",
]

# The files that come with their values as CSV. For the others, pyarrow is the judge.
WITH_LISTED_VALUES = [
    "delta_binary_packed.parquet",
    "delta_byte_array.parquet",
    "delta_encoding_optional_column.parquet",
    "delta_encoding_required_column.parquet",
]


def published(name):
    """The path of one of the Parquet project's files. Without it the test skips, or fails under SOTTO_REQUIRE_TOOLS."""
    path = FOLDER / name
    if not path.is_file():
        missing(
            f"{path}: set SOTTO_PARQUET_TESTING to the folder `data` of the repository apache/parquet-testing, "
            "at commit 1a2a751"
        )
    return path


def read(path):
    """Each row's value as a build would store it. These files have no keys, so they are read through an example."""
    output = subprocess.check_output([ROOT / "target/debug/examples/values", path])
    return [json.loads(line, parse_float=Decimal) for line in output.splitlines()]


def same(found, expected, kind):
    """Whether a value from our JSON is the one that pyarrow reads, which has the Arrow type `kind`."""
    if expected is None or found is None:
        return found is expected
    if pa.types.is_map(kind):
        entries = [(key if isinstance(key, str) else json.dumps(key), value) for key, value in expected]
        has_same_keys = list(found) == [key for key, _ in entries]
        return has_same_keys and all(same(found[key], value, kind.item_type) for key, value in entries)
    if pa.types.is_struct(kind):
        has_same_fields = list(found) == list(expected)
        return has_same_fields and all(same(found[field.name], expected[field.name], field.type) for field in kind)
    if pa.types.is_list(kind):
        has_same_length = len(found) == len(expected)
        return has_same_length and all(same(a, b, kind.value_type) for a, b in zip(found, expected, strict=True))
    if pa.types.is_floating(kind):
        if math.isnan(expected):
            return found == "NaN"
        float_of_that_width = kind.to_pandas_dtype()
        return float_of_that_width(float(found)) == expected
    if isinstance(expected, datetime.datetime):
        return np.datetime64(found) == np.datetime64(expected.isoformat())
    if isinstance(expected, bytes):
        return found == expected.hex()
    return found == expected


@pytest.mark.parametrize("name", READABLE)
def test_every_value_reads_right(binary, name):
    path = published(name)
    found = read(path)
    if name in WITH_LISTED_VALUES:
        with published(name.replace(".parquet", "_expect.csv")).open() as file:
            _header, *expected = csv.reader(file)
        assert [["" if value is None else str(value) for value in row.values()] for row in found] == expected
    else:
        table = pq.read_table(path)
        assert len(found) == len(table)
        for row, expected in zip(found, table.to_pylist(), strict=True):
            assert same(row, expected, pa.struct(table.schema)), (row, expected)


def test_sparks_int96_reads_right(binary):
    times = [row["a"] for row in read(published("int96_from_spark.parquet"))]
    microseconds = [None if time is None else int(np.datetime64(time, "us").astype(int)) for time in times]
    assert microseconds == [
        1704141296123456,
        1704070800000000,
        253402225200000000,
        1735599600000000,
        None,
        9089380393200000000,
    ]


def test_checksums_and_encryption_are_refused(sotto):
    message = sotto.refuses(published("datapage_v1-corrupt-checksum.parquet"), key="a")
    # The file's own name has the word too.
    reason = message.split("Parquet:")[1]
    assert "checksum" in reason.lower()
    assert "is encrypted" in sotto.refuses(published("uniform_encryption.parquet.encrypted"))


@pytest.mark.parametrize(
    ("required", "outcome", "status"),
    [("1", "failed", pytest.ExitCode.TESTS_FAILED), ("", "skipped", pytest.ExitCode.OK)],
)
def test_missing_files_fail_these_tests_where_tools_are_required(binary, tmp_path, required, outcome, status):
    settings = {"SOTTO_PARQUET_TESTING": str(tmp_path), "SOTTO_REQUIRE_TOOLS": required, "SOTTO_BINARY": str(binary)}
    command = [
        sys.executable,
        "-m",
        "pytest",
        __file__,
        "-k",
        "not missing_files",
        "--tb=line",
        "-p",
        "no:cacheprovider",
    ]
    run = subprocess.run(command, cwd=ROOT, env=os.environ | settings, capture_output=True, text=True)
    summary = run.stdout.splitlines()[-1]
    assert run.returncode == status, run.stdout
    assert f" {len(READABLE) + 2} {outcome}" in summary
    assert "passed" not in summary
    for words in [str(tmp_path), "SOTTO_PARQUET_TESTING", "apache/parquet-testing", "1a2a751"]:
        assert words in run.stdout
