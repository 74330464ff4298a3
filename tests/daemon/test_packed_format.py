"""The format of `packed` is what docs/formats.md says, and what schemas/vectors/packed holds."""

import json
import subprocess
import sys

import numpy as np
import pytest
from daemon.packed_format import D, Lookup, RecordKind, Version, answer, band_seeds, layer_rows, row_sums
from support.command import random_values
from support.raw import Raw
from support.servers import ROOT
from support.stored import object_digests

VECTORS = ROOT / "schemas/vectors/packed"
STORE = VECTORS / "store"


@pytest.fixture
def random():
    return np.random.default_rng(1)


def look_up(raw, version, key, random):
    """The record that the second implementation's client gets from a real daemon."""
    lookup = Lookup(version, key.encode(), random)
    return lookup.read(ask(raw, version, lookup.query))


def ask(raw, version, query):
    """The body of the daemon's answer."""
    [reply] = raw.stub.Query(raw.messages.QueryRequest(manifest_digest=version.digest, queries=[query])).answers
    return reply.body


def test_a_client_written_from_the_manual_reads_the_stored_vectors(sotto, protocol, random):
    version = Version(STORE)
    places = set()
    with sotto.serve(STORE) as server:
        raw = Raw(protocol, server)
        for case in json.loads((VECTORS / "lookups.json").read_text())["lookups"]:
            country, number = case["key"].split("\t")
            # The key format `lowercase` folds only ASCII letters, as `bytes.lower` does.
            normal_key = f"{country.encode().lower().decode()}\t{int(number)}"
            record = look_up(raw, version, normal_key, random)
            kind = record and record.kind
            assert (kind in (RecordKind.VALUE, RecordKind.NULL)) == case["found"], case["key"]
            assert (record.value.hex() if kind is RecordKind.VALUE else None) == case["value"], case["key"]
            if record:
                places.add((kind.name, record.layer, "spill" if record.is_in_spill else "bands"))

    # The vectors reach all that they are meant to.
    assert version.columns > D
    assert places >= {
        ("VALUE", 0, "bands"),
        ("VALUE", 0, "spill"),
        ("NULL", 0, "bands"),
        ("VALUE", 1, "bands"),
        ("DELETED", 1, "bands"),
    }


def test_the_daemons_answer_is_the_one_that_the_manual_gives(sotto, protocol, random):
    version = Version(STORE)
    queries = [
        Lookup(version, b"de\t7", random).query,
        random.bytes(version.query_bytes),
        b"\xff" * version.query_bytes,
    ]
    with sotto.serve(STORE) as server:
        for query in queries:
            assert ask(Raw(protocol, server), version, query) == answer(version, query)

    # An answer's rounding hides small faults, such as a window that is rounded the wrong way. A part's sums show them.
    messages, stubs = protocol
    with sotto.serve(STORE, "--part", "1/1") as part:
        request = messages.QueryRequest(manifest_digest=version.digest, queries=queries)
        replies = stubs.PartStub(Raw(protocol, part).channel).Scan(request).answers
    for query, reply in zip(queries, replies, strict=True):
        assert reply.body == row_sums(version, query).astype("<u4").tobytes()


def test_the_manual_holds_for_several_packs_bands_and_lanes_and_a_layer_that_is_all_spill(sotto, protocol, random):
    """Two packs take 16 MiB, which is too much to keep among the vectors."""
    # Values of many lengths make the planner choose narrow lanes.
    values = [value[: 300 - key % 150] for key, value in enumerate(random_values(20_000, 300))]
    flags = ["--scheme", "packed", "--arity", 3, "--lookups", 500]
    sotto.build(sotto.write(k=range(len(values)), v=values), *flags)
    sotto.build(sotto.write(k=[0], v=["new"]), "--changes", *flags)
    version = Version(sotto.folder / "store")
    base, layer = version.layers
    assert min(len(base["derived"]), len(band_seeds(base)), base["band_lanes"]) > 1 and layer_rows(layer) == 0

    with sotto.serve() as server:
        raw = Raw(protocol, server)
        found = [look_up(raw, version, str(key), random).value.decode() for key in range(20)]
        assert found == ["new", *values[1:20]]
        query = random.bytes(version.query_bytes)
        assert ask(raw, version, query) == answer(version, query)


def test_a_build_with_the_same_seed_stores_the_same_objects(binary, tmp_path):
    subprocess.run([sys.executable, ROOT / "schemas/vectors/make.py", binary, "packed", tmp_path / "again"], check=True)
    assert object_digests(tmp_path / "again/store") == object_digests(STORE)
