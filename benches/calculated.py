"""The sizes of tables that are too large to build here, from `sotto plan`."""

from collections.abc import Iterator

from figures import Figure
from processes import Argument, lookup_bytes, plan

VALUE_BYTES = 1000
# Each table's flags for `sotto plan`. Unpartitioned, 1 TB needs more than the default `--max-hint` for `simple`.
TABLES: dict[str, dict[str, Argument]] = {
    "100 GB": {"keys": 10**8},
    "1 TB": {"keys": 10**9, "max_hint": "16GiB"},
    "1 TB, `--reveal-bits 10`": {"keys": 10**9, "reveal_bits": 10},
}


def large_tables(keys: int) -> Iterator[Figure]:
    """Each table's hint, traffic and memory. Its size is also given in Wides, by which measured times can be scaled."""
    wide = plan(keys=keys, value_bytes=1024)
    for name, flags in TABLES.items():
        schemes = plan(value_bytes=VALUE_BYTES, **flags)
        for scheme in "simple", "packed":
            sizes = schemes[scheme]
            title = f"`{scheme}`, {name}, calculated"
            yield Figure(f"{title}: hint", sizes["hint_bytes"] / 1e6, " MB")
            yield Figure(f"{title}: query + answer", lookup_bytes(sizes) / 1e6, " MB")
            detail = f"{sizes['table_bytes'] / wide[scheme]['table_bytes']:,.1f}× Wide's"
            yield Figure(f"{title}: the daemons' memory", sizes["table_bytes"] / 1e9, " GB", detail=detail)
