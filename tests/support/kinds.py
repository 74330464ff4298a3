"""Every kind of table, each with a short history of versions that any build of Sotto can publish.

The rows, the seed and the keys are fixed, so the stored bytes are too. tests/boundary/promises/bytes.txt holds their
digests: add kinds freely, but don't change one.
"""

import hashlib
import json
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from .command import SEED, Sotto

BLINDING_KEY_FILE = "blinding.key"
SIGNING_KEY_FILE = "signing.key"
SIGNING_KEY = Ed25519PrivateKey.from_private_bytes(bytes(range(32)))
PUBLIC_KEY = SIGNING_KEY.public_key().public_bytes_raw().hex()

# Rows by key. None is a null value.
Rows = dict[str, str | None]


class Action(Enum):
    """How a version is published."""

    WHOLE_SOURCE = "a build from all the rows"
    CHANGES = "a build from the rows that differ, with --changes"
    ROLLBACK = "a rollback to version 1"


@dataclass(frozen=True)
class Step:
    """One version in a table's history. An update changes `edits` values, adds one key and deletes one."""

    action: Action = Action.WHOLE_SOURCE
    edits: int = 3


@dataclass(frozen=True)
class Kind:
    """A kind of table: the flags of its builds, the size of its rows, and the updates that follow version 1."""

    name: str
    flags: str = ""
    keys: int = 1_000
    value_length: int = 24
    # The length of one value that is far longer than the others, and so goes to the spill.
    long_value_length: int = 0
    updates: tuple[Step, ...] = (Step(),)

    @property
    def versions(self) -> range:
        """The numbers of the versions in the history."""
        return range(1, len(self.updates) + 2)

    def has(self, flag: str) -> bool:
        return flag in self.flags.split()

    @property
    def serve_flags(self) -> list[str]:
        """What a daemon needs to serve this kind."""
        blinding = ["--blind-key", BLINDING_KEY_FILE] if self.has("--blind-key") else []
        return blinding + self._trust_flags

    @property
    def get_flags(self) -> list[str]:
        """What `sotto get` needs to read this kind."""
        revealing = ["--allow-reveal-bits", "16"] if self.has("--reveal-bits") else []
        return revealing + self._trust_flags

    @property
    def _trust_flags(self) -> list[str]:
        return ["--trust-key", PUBLIC_KEY] if self.has("--sign-key") else []

    def rows(self, version: int) -> Rows:
        """All the rows of a version."""
        if version == 1:
            rows: Rows = {f"key-{number}": self._value(number, version) for number in range(self.keys)}
            rows["null"] = None
            if self.long_value_length:
                rows["long"] = "x" * self.long_value_length
            return rows
        step = self.updates[version - 2]
        if step.action is Action.ROLLBACK:
            return self.rows(1)
        rows = self.rows(version - 1)
        for number in range(step.edits):
            rows[f"key-{number}"] = self._value(number, version)
        rows[f"added-{version}"] = self._value(self.keys, version)
        del rows[f"key-{self.keys - version}"]
        return rows

    def _value(self, number: int, version: int) -> str:
        """Text of up to `value_length` characters, which no release of Python or of a library can change."""
        length = self.value_length - number % (self.value_length // 4 + 1)
        return hashlib.shake_128(f"{number} {version}".encode()).hexdigest(length)[:length]

    def probes(self) -> list[str]:
        """Keys that updates change, leave alone, add and delete, and keys with rare values or with none."""
        return [
            "key-0",
            f"key-{self.keys // 20}",
            f"key-{self.keys // 2}",
            "added-2",
            f"key-{self.keys - 2}",
            "null",
            "long",
        ]

    def publish(self, sotto: Sotto, version: int, store: str | Path = "store") -> dict[str, Any] | None:
        """Publishes a version over the one before, and returns the build's report, or None for a rollback."""
        action = Action.WHOLE_SOURCE if version == 1 else self.updates[version - 2].action
        if action is Action.WHOLE_SOURCE:
            return self.build(sotto, version, store)
        write_keys(sotto.folder)
        if action is Action.ROLLBACK:
            signing = ["--sign-key", SIGNING_KEY_FILE] if self.has("--sign-key") else []
            sotto.run("rollback", store, 1, *signing)
            return None
        old_rows = self.rows(version - 1)
        new_rows = self.rows(version)
        changes = {key: value for key, value in new_rows.items() if key not in old_rows or old_rows[key] != value}
        changes |= {key: None for key in old_rows if key not in new_rows}
        source = sotto.write(**self._columns(changes), gone=[key not in new_rows for key in changes])
        return sotto.build(source, *self.flags.split(), "--seed", SEED, "--changes", "--deleted", "gone", to=store)

    def build(self, sotto: Sotto, version: int, store: str | Path = "store", *more_flags: str) -> dict[str, Any]:
        """Builds from all the rows of a version, and returns the report."""
        write_keys(sotto.folder)
        source = sotto.write(**self._columns(self.rows(version)))
        return sotto.build(source, *self.flags.split(), "--seed", SEED, *more_flags, to=store)

    def _columns(self, rows: Rows) -> dict[str, list[Any]]:
        return {"k": list(rows)} if self.has("--set") else {"k": list(rows), "v": list(rows.values())}


def write_keys(folder: Path) -> None:
    """Writes the blinding key and the signing key that the kinds' flags name."""
    (folder / BLINDING_KEY_FILE).write_text(f"sotto-blind-key-v1 {'b1' * 32}\n")
    (folder / SIGNING_KEY_FILE).write_bytes(
        SIGNING_KEY.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )


def newest_manifest(store: Path) -> dict[str, Any]:
    """The members of the newest version's manifest."""
    return json.loads(max((store / "public/versions").iterdir()).read_text().splitlines()[0])


BLINDED = f"--blind-key {BLINDING_KEY_FILE}"
ONE_BATCH_OF_CHANGES = (Step(Action.CHANGES),)

# The kinds that take about a second to build.
KINDS = [
    Kind("simple"),
    Kind("double", "--scheme double --set --false-positive-bits 8", updates=ONE_BATCH_OF_CHANGES),
    Kind("whispir", "--scheme whispir"),
    Kind("pai", "--scheme pai"),
    Kind("frodo", "--layout frodo"),
    Kind("arity-3", "--arity 3"),
    Kind("spill", long_value_length=100_000),
    # A layer with bands, one over it that is all spill, one that absorbs that, one that absorbs both, and a new base.
    Kind(
        "layers",
        "--lookups 30",
        keys=50_000,
        value_length=16,
        updates=(Step(edits=5_000), Step(), Step(), Step(edits=6_000), Step(edits=40_000)),
    ),
    # It ends with a layer that has bands, for readers, which ask for the last version.
    Kind("banded-layer", "--lookups 30", keys=50_000, value_length=16, updates=(Step(Action.CHANGES, 5_000), Step())),
    # A layer, and then a new base that takes its other records from the old table.
    Kind("changes", value_length=400, updates=(Step(Action.CHANGES), Step(Action.CHANGES, edits=990))),
    Kind("set", "--set"),
    Kind("whispir-set", "--scheme whispir --set"),
    Kind("audited-set", "--set --audit", keys=50),
    Kind("partitions", "--reveal-bits 3"),
    Kind("blinded", BLINDED, keys=200),
    Kind("chargeable", f"--scheme pai {BLINDED} --chargeable", keys=200),
    Kind("signed", f"--sign-key {SIGNING_KEY_FILE}", updates=(Step(), Step(Action.ROLLBACK))),
    Kind("rollback", updates=(Step(), Step(Action.ROLLBACK), Step())),
]

# The kinds that take longer, which only `make test-released` builds. A shard holds 64 MiB.
LARGE_KINDS = [
    Kind("double-values", "--scheme double", value_length=2),
    Kind("double-partitions", "--scheme double --set --false-positive-bits 8 --reveal-bits 1"),
    Kind("simple-shards", keys=20_000, value_length=4_000),
    Kind("whispir-shards", "--scheme whispir", keys=10_000, value_length=1_000, updates=()),
    Kind("pai-shards", "--scheme pai", keys=20_000, value_length=4_000, updates=()),
]

# The kinds that no release can read yet, so that tests/released expects only a request to upgrade.
UNRELEASED_KINDS = [
    # A base with a spill, a layer that is all spill, and a rollback.
    Kind(
        "packed",
        f"--scheme packed --sign-key {SIGNING_KEY_FILE}",
        long_value_length=100_000,
        updates=(Step(Action.CHANGES), Step(Action.ROLLBACK)),
    ),
    Kind("packed-set", "--scheme packed --set"),
    Kind("packed-blinded-partitions", f"--scheme packed {BLINDED} --reveal-bits 1", keys=200, updates=()),
]

KINDS_BY_NAME = {kind.name: kind for kind in KINDS + LARGE_KINDS + UNRELEASED_KINDS}
