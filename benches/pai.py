"""`pai` in its three forms, beside the paper's sizes. The paper's KB and MB are binary."""

from collections.abc import Iterator
from typing import Any

import datasets
from figures import Figure
from processes import MIB, SOTTO, build, measure, run, scratch, serving

VALUES = [64, 128, 256]
# For each length of value: a lookup in KB, and a set-up in MB.
PAPER = {
    "by index": [(0.094, 352), (0.156, 608), (0.297, 1120)],
    "by key": [(0.391, 624), (0.578, 1009), (0.953, 1777)],
    "blinded": [(0.391, 624), (0.578, 1009), (0.953, 1777)],
    "chargeable": [(0.172, 432), (0.234, 688), (0.359, 1200)],
}
# A lookup's bytes of authentication, and of records' fingerprints, lengths and checksums.
OVERHEAD = {"by index": (16, 0), "by key": (48, 42), "blinded": (96, 42), "chargeable": (32, 14)}


def look_up(form: str, keys: int, value_bytes: int) -> Any:
    """Sets a client up for one form of `pai`, and returns what that and its lookups cost."""
    if form == "by index":
        return measure("pai-core", keys, value_bytes).json
    source = datasets.random_table(keys, value_bytes)
    with scratch("pai") as folder:
        folder.mkdir(parents=True)
        (folder / "keys").write_text(
            "".join(f"{key.hex()}\n" for key in datasets.first_rows(source, min(2_000, keys // 32)))
        )
        run([SOTTO, "keygen", "--blind", folder / "key"])
        blind = [] if form == "by key" else ["--blind-key", str(folder / "key")]
        chargeable = ["--chargeable"] if form == "chargeable" else []
        built = build(source, folder / "store", "--scheme", "pai", *blind, *chargeable)
        with serving(folder / "store", "--state", folder / "state", *blind) as (server, _):
            client = measure("pai", server, folder / "cache", folder / "keys")
    return client.json | {"memory": client.memory, "build_seconds": built.seconds}


def sizes(keys: int) -> Iterator[Figure]:
    """The bytes of a lookup and of a set-up, for each form and length of value."""
    memory = 0
    for form, published in PAPER.items():
        for value_bytes, (lookup, set_up) in zip(VALUES, published, strict=True):
            one = look_up(form, keys, value_bytes)
            name = f"`pai` {form}, 2^20 × {value_bytes} B"
            memory = max(memory, one.get("memory", 0))
            detail = f"{one['lookup_bytes']} and {lookup * 1024:.0f} B; "
            detail += f"of ours {OVERHEAD[form][0]} authenticate and {OVERHEAD[form][1]} frame records"
            if "lookup_seconds" in one:
                detail += f"; {one['lookup_seconds'] * 1e6:.0f} µs"
            yield Figure(
                f"{name}: lookup / the paper's", one["lookup_bytes"] / 1024 / lookup, "×", at_most=1.25, detail=detail
            )
            detail = f"{one['set_up_bytes'] / MIB:,.0f} and {set_up:,} MiB"
            if "memory" in one:
                detail += f"; {one['set_up_seconds']:.1f} s, after a build of {one['build_seconds']:.0f} s"
            yield Figure(
                f"{name}: set-up / the paper's", one["set_up_bytes"] / MIB / set_up, "×", at_most=1.25, detail=detail
            )
    yield Figure("`pai`: the client's most memory in these set-ups", memory / MIB, " MiB", at_most=100)


def time(keys: int) -> Iterator[Figure]:
    """A lookup's time beside an empty call's, and how that grows with the table."""
    small, usual, large = (look_up("by key", count, 64) for count in (keys // 16, keys, 4 * keys))
    ratios = [one["lookup_seconds"] / one["empty_seconds"] for one in (small, usual, large)]
    detail = f"{usual['lookup_seconds'] * 1e6:.0f} and {usual['empty_seconds'] * 1e6:.0f} µs"
    yield Figure("`pai`: a lookup / an empty call", ratios[1], "×", at_most=2, detail=detail)
    yield Figure("`pai`: that at 2^22 records / at 2^16", ratios[2] / ratios[0], "×", at_most=1.5)
