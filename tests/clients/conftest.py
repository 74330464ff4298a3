"""What the tests of the Python and browser clients share."""

import json
import shutil

import pytest
from support.servers import ROOT


@pytest.fixture
def vectors(sotto):
    """The shared test vectors, with a copy of their store at `store`."""
    shutil.copytree(ROOT / "schemas/vectors/v1/store", sotto.folder / "store")
    return json.loads((ROOT / "schemas/vectors/v1/lookups.json").read_text())
