"""Builds of Sotto to run side by side: today's, and each release's, which is made from the git history."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from support.command import Sotto
from support.servers import ROOT

RELEASE_LINES = Path(__file__).with_name("releases.txt").read_text().splitlines()
RELEASES = [line for line in RELEASE_LINES if line and not line.startswith("#")]
CLIENT_LIBRARY = f"libsotto_client_native.{'dylib' if sys.platform == 'darwin' else 'so'}"
# Names a folder that has `sotto` and the client's library in a subfolder for each commit, in place of building them.
# While there is one release, the two files may lie in the folder itself.
PREBUILT_VARIABLE = "SOTTO_RELEASED"


@dataclass(frozen=True)
class Build:
    """One commit's command and Python client."""

    name: str
    binary: Path
    # The folder from which `sotto_client` is imported.
    packages: Path

    def command(self, folder: Path) -> Sotto:
        """The command, run in this folder."""
        return Sotto([self.binary], folder)

    def look_up_in_python(self, folder: Path, server: str, keys: list[str], **options: Any) -> dict[str, Any]:
        """What look_up.py prints. It has a process of its own, since one process can't import two releases."""
        script = Sotto([sys.executable, Path(__file__).with_name("look_up.py")], folder, PYTHONPATH=str(self.packages))
        output = json.loads(script.run(server, json.dumps(options), *keys).stdout)
        assert Path(output["package"]).is_relative_to(self.packages)
        return output


def released_build(commit: str) -> Build:
    """A release's build. Its files stay under .work/, so only the first call compiles."""
    folder = ROOT / ".work/released" / commit
    source = folder / "source"
    if not source.exists():
        _extract(commit, source)
    binaries = _prebuilt_binaries(commit) if PREBUILT_VARIABLE in os.environ else _compile(source)
    packages = source / "client/python"
    shutil.copy(binaries / CLIENT_LIBRARY, packages / "sotto_client/_native.abi3.so")
    return Build(commit, binaries / "sotto", packages)


def _extract(commit: str, destination: Path) -> None:
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode != 0:
        pytest.exit(
            f"the release {commit} is not in this clone's history: {archive.stderr.decode().strip()}\n"
            "  help: in a shallow clone, run `git fetch --unshallow`",
            returncode=pytest.ExitCode.USAGE_ERROR,
        )
    # An interrupted run must not leave what looks like the whole source.
    unfinished = destination.with_suffix(".unfinished")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(unfinished, filter="data")
    unfinished.rename(destination)


def _prebuilt_binaries(commit: str) -> Path:
    folder = Path(os.environ[PREBUILT_VARIABLE]).resolve()
    if len(RELEASES) > 1 or (folder / commit).is_dir():
        folder /= commit
    for name in "sotto", CLIENT_LIBRARY:
        if not (folder / name).is_file():
            pytest.exit(f"{PREBUILT_VARIABLE} is set, but {folder} has no {name}", pytest.ExitCode.USAGE_ERROR)
    return folder


def _compile(source: Path) -> Path:
    """Builds the command and the client's library in the debug profile, and returns their folder."""
    # Cargo can't tell one commit's crates from another's in a shared target folder, so each has its own.
    target = source.with_name("target")
    packages = ["--package", "sotto-cli", "--package", "sotto-client-python"]
    places = ["--manifest-path", source / "Cargo.toml", "--target-dir", target]
    subprocess.run(["cargo", "build", "--locked", *packages, *places], cwd=ROOT, check=True)
    return target / "debug"
