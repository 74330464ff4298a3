"""How columns of each type become keys and values."""

import datetime
import json
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest

ID = uuid.UUID("123e4567-e89b-12d3-a456-426614174000")


@pytest.mark.parametrize(
    ("column", "flags", "present", "absent", "impossible"),
    [
        (pa.array([-7], pa.int8()), [], ["-7", "-07"], "7", "seven"),
        (pa.array([2**64 - 1], pa.uint64()), [], [2**64 - 1], 2**64 - 2, "1.0"),
        (pa.array([datetime.date(2026, 1, 31)]), [], ["2026-01-31"], "2026-01-30", "31/01/2026"),
        (pa.array([ID.bytes], pa.uuid()), [], [ID, str(ID).upper()], uuid.UUID(int=1), "123"),
        (pa.array([Decimal("-0.50")], pa.decimal128(9, 2)), [], ["-0.50", "-0.5"], "0.5", "-0.501"),
        (pa.array([True]), [], ["true"], "false", "yes"),
        (pa.array(["Straße"]).dictionary_encode(), [], ["Straße"], "straße", b"\xff"),
        (pa.array(["MiXed"], pa.large_string()), ["--key-format", "lowercase"], ["mixed", "MIXED"], "mix", b"\xff"),
        (pa.array(["00Ff"]), ["--key-format", "hex"], ["00ff", "00FF"], "ff", "0xff"),
        (pa.array([b"\x00\xff"], pa.binary(2)), ["--key-format", "hex"], ["00ff", "00FF"], "00fe", "ff"),
        (pa.array([b"\xfe\xff"], pa.binary(2)), [], [b"\xfe\xff"], "ab", "feff"),
    ],
)
def test_keys_have_one_form(sotto, column, flags, present, absent, impossible):
    sotto.build(sotto.write(k=column, v=["here"]), *flags)
    with sotto.serve() as server:
        assert [line["found"] for line in sotto.get(server, *present, absent)] == [True] * len(present) + [False]
        assert "can't be a key of this table" in sotto.fails("get", "--server", server, present[0], impossible)


def test_composite_keys_are_joined_by_a_tab(sotto):
    sotto.build(sotto.write(n=[1, 2, 1], country=["de", "de", "fr"], v=["a", "b", "c"]), key="country,n")
    assert sotto.values("de\t2", "fr\t1", "fr\t2") == ["b", "c", False]
    with sotto.serve() as server:
        assert "2 parts joined by tabs: country, n" in sotto.fails("get", "--server", server, "de,2")
    assert "holds a tab" in sotto.refuses(sotto.write(n=[1], country=["d\te"], v=["a"]), key="country,n")


def test_a_key_that_doesnt_fit_its_format_fails_the_build(sotto):
    assert 'row 2: "xyz" can\'t be a key' in sotto.refuses(
        sotto.write(k=["ab", "xyz"], v=["1", "2"]), "--key-format", "hex"
    )
    assert '"ab" appears twice' in sotto.refuses(sotto.write(k=["AB", "ab"], v=["1", "2"]), "--key-format", "lowercase")


def test_several_columns_make_an_exact_json_object(sotto):
    columns = {
        "big": pa.array([2**63 - 1]),
        "price": pa.array([Decimal("12345678901234567890.120")], pa.decimal128(30, 3)),
        "text": pa.array(['"é"\n\x00']),
        "nothing": pa.array([None], pa.string()),
        "floats": pa.array([[0.1, float("nan"), float("-inf"), None]]),
        "when": pa.array([1_700_000_000_123_456_789], pa.timestamp("ns", "Asia/Tokyo")),
        "ids": pa.ListArray.from_arrays([0, 1], pa.array([ID.bytes], pa.uuid())),
        "by number": pa.array([[(1, {"blob": b"\x00\xff"})]], pa.map_(pa.int32(), pa.struct([("blob", pa.binary())]))),
    }
    sotto.build(sotto.write(k=["a"], **columns))
    [value] = sotto.values("a")
    assert list(json.loads(value)) == list(columns)
    assert json.loads(value, parse_float=str) == {
        "big": 2**63 - 1,
        "price": "12345678901234567890.120",
        "text": '"é"\n\x00',
        "nothing": None,
        "floats": ["0.1", "NaN", "-Infinity", None],
        "when": "2023-11-14T22:13:20.123456789Z",
        "ids": [str(ID)],
        "by number": {"1": {"blob": "00ff"}},
    }


def test_one_column_is_stored_as_it_is_or_as_its_json(sotto):
    source = sotto.write(k=["a", "b"], text=['"x"', None], blob=[b"\xff\x00", b"ok"], number=[7, None])
    for column, expected in [
        ("text", ['"x"', None]),
        ("blob", ["/wA=", "ok"]),
        ("number", ["7", None]),
        ("k", ["a", "b"]),
    ]:
        sotto.build(source, "--value", column, to=column)
        assert sotto.values("a", "b", store=column) == expected


def test_a_time_that_cant_be_written_fails_the_build(sotto):
    assert "out of range" in sotto.refuses(sotto.write(k=["a"], v=pa.array([2**62], pa.timestamp("ms"))))
