"""Fixtures for the tests that call a daemon without Sotto's own client."""

import importlib
import sys

import pytest
from grpc_tools import protoc
from support.servers import ROOT


@pytest.fixture(scope="session")
def protocol(tmp_path_factory):
    """The messages and stubs that Python's grpcio generates from our .proto file."""
    folder = tmp_path_factory.mktemp("generated")
    source = ROOT / "schemas/proto/sotto/v1"
    arguments = ["", f"-I{source}", f"--python_out={folder}", f"--grpc_python_out={folder}", "lookup.proto"]
    assert protoc.main(arguments) == 0
    sys.path.insert(0, str(folder))
    return importlib.import_module("lookup_pb2"), importlib.import_module("lookup_pb2_grpc")
