"""Checking that a daemon's answers are the rows of a kind of table, through either client of a build."""

from pathlib import Path

from released.builds import Build
from support.kinds import PUBLIC_KEY, Kind


def check_with_command(build: Build, folder: Path, server: str, kind: Kind, *flags: str | Path) -> None:
    """Reads the kind's last version with `sotto get`."""
    lines = build.command(folder).get(server, *kind.probes(), *kind.get_flags, *flags)
    assert {line["version"] for line in lines} == {kind.versions[-1]}
    _check_lookups(kind, [(line["found"], line.get("value")) for line in lines], f"`sotto get` of {build.name}")


def check_with_python(build: Build, folder: Path, server: str, kind: Kind, cache: str) -> None:
    """Reads the kind's last version with the Python client."""
    options = {
        "cache": cache,
        "allow_reveal_bits": 16 if kind.has("--reveal-bits") else 0,
        "trust_keys": [PUBLIC_KEY] if kind.has("--sign-key") else [],
    }
    output = build.look_up_in_python(folder, server, kind.probes(), **options)
    assert "error" not in output, f"the Python client of {build.name}: {output['error']}"
    _check_lookups(kind, output["lookups"], f"the Python client of {build.name}")


def _check_lookups(kind: Kind, lookups: list[tuple[bool, str | None]], reader: str) -> None:
    rows = kind.rows(kind.versions[-1])
    for key, (found, value) in zip(kind.probes(), lookups, strict=True):
        # The filter that a client draws from an audited set finds one absent key in eight.
        if key in rows or not kind.has("--audit"):
            assert found == (key in rows), f"{reader} is wrong about {key}"
        if not kind.has("--set"):
            assert value == rows.get(key), f"{reader} has the wrong value for {key}"
