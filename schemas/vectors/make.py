"""Writes a store and what it must answer: `make.py PATH_OF_SOTTO FOLDER`.

Each format gets a folder of its own. Once released, a folder never changes, and every later release must open it.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

Rows = dict[tuple[str, int], bytes | None]

BASE: Rows = {("de", number): bytes([number]) * (number % 5) for number in range(10, 200)} | {
    ("de", 7): b"seven",
    ("DE", -1): b"",
    ("fr", 0): None,
    ("", 2**63 - 1): b"\x00\xff\x00",
    ("é", 1): bytes(range(256)) * 20,
}
UPDATED: Rows = {key: value for key, value in BASE.items() if key != ("de", 11)} | {
    ("de", 12): b"changed",
    ("it", 1): b"new",
}
OTHER_FORMS = {"De\t+007": ("de", 7), "de\t-1": ("DE", -1), "de\t11": ("de", 11), "É\t1": ("É", 1), "de\t8": ("de", 8)}


def make(sotto: Path, folder: Path, scratch: Path) -> None:
    signer = subprocess.check_output([sotto, "keygen", scratch / "key"], text=True).strip()
    for rows in BASE, UPDATED:
        countries, numbers = zip(*rows, strict=True)
        pq.write_table(
            pa.table({"country": countries, "number": numbers, "value": list(rows.values())}), scratch / "rows"
        )
        flags = ["--key", "country,number", "--key-format", "lowercase", "--sign-key", str(scratch / "key")]
        subprocess.run([sotto, "build", scratch / "rows", *flags, "--to", folder / "store"], check=True)

    def case(text: str, key: tuple[str, int]) -> dict[str, object]:
        value = UPDATED.get(key)
        return {"key": text, "found": key in UPDATED, "value": None if value is None else value.hex()}

    keys = {f"{country}\t{number}": (country, number) for country, number in [*list(UPDATED)[:4], *list(UPDATED)[-6:]]}
    lookups = [case(text, key) for text, key in (keys | OTHER_FORMS).items()]
    vectors = {
        "version": 2,
        "signer": signer,
        "lookups": lookups,
        "invalid_keys": ["de", "de\tseven", "de\t7\t", "de\t7.0"],
    }
    (folder / "lookups.json").write_text(json.dumps(vectors, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        make(Path(sys.argv[1]), Path(sys.argv[2]), Path(temporary))
