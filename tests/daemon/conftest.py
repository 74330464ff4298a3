import importlib
import sys

import pytest
from grpc_tools import protoc
from support.servers import ROOT


@pytest.fixture(scope="session")
def protocol(tmp_path_factory):
    """The messages and stubs that Python's grpcio generates from our .proto file."""
    folder, source = tmp_path_factory.mktemp("generated"), ROOT / "schemas/proto/sotto/v1"
    assert (
        protoc.main(["", f"-I{source}", f"--python_out={folder}", f"--grpc_python_out={folder}", "lookup.proto"]) == 0
    )
    sys.path.insert(0, str(folder))
    return importlib.import_module("lookup_pb2"), importlib.import_module("lookup_pb2_grpc")
