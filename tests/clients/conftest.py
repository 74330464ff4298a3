"""What the tests of the Python and browser clients share."""

import json
import shutil

import pytest
from support.servers import ROOT


@pytest.fixture
def vectors(request, sotto):
    """The shared test vectors, with a copy of their store at `store`. A parameter may name another folder than v1."""
    folder = ROOT / "schemas/vectors" / getattr(request, "param", "v1")
    shutil.copytree(folder / "store", sotto.folder / "store")
    return json.loads((folder / "lookups.json").read_text())
