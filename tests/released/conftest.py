"""The two builds under test, and the stores that each has made."""

import functools
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from released.builds import RELEASES, Build, released_build
from support.kinds import Kind, write_keys


@pytest.fixture(scope="session", params=RELEASES)
def release(request: pytest.FixtureRequest) -> Build:
    return released_build(request.param)


@pytest.fixture(scope="session")
def today(binary: Path, packages: Path) -> Build:
    return Build("today", binary, packages)


@pytest.fixture(params=["release-first", "today-first"])
def both_orders(request: pytest.FixtureRequest, release: Build, today: Build) -> tuple[Build, Build]:
    """The two builds, so that a test runs once in each direction."""
    return (release, today) if request.param == "release-first" else (today, release)


@pytest.fixture(scope="session")
def store_of(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[[Build, Kind], Path]]:
    """Gives the store in which one build has published a kind's whole history. Tests share it, and only read it."""
    stores = tmp_path_factory.mktemp("stores")

    @functools.cache
    def store_of(build: Build, kind: Kind) -> Path:
        folder = stores / build.name / kind.name
        folder.mkdir(parents=True, exist_ok=True)
        for version in kind.versions:
            kind.publish(build.command(folder), version)
        return folder / "store"

    yield store_of
    shutil.rmtree(stores)


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    """The test's own folder, with the keys that the kinds' flags name."""
    write_keys(tmp_path)
    return tmp_path
