"""A store of every kind of table, built once for all the tests of the boundary."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from support.command import Sotto
from support.kinds import KINDS, UNRELEASED_KINDS, Kind


@dataclass(frozen=True)
class Table:
    """A kind's whole history, in the folder `store` of its own command."""

    kind: Kind
    sotto: Sotto
    # What each of its builds printed.
    reports: list[dict[str, Any]]


@pytest.fixture(scope="session")
def tables(binary: Path, tmp_path_factory: pytest.TempPathFactory) -> dict[str, Table]:
    """Every kind of table, by its name."""
    tables = {}
    for kind in KINDS + UNRELEASED_KINDS:
        sotto = Sotto([binary], tmp_path_factory.mktemp(kind.name))
        reports = [kind.publish(sotto, version) for version in kind.versions]
        tables[kind.name] = Table(kind, sotto, [report for report in reports if report])
    return tables
