"""Calling a daemon through code that grpcio generated."""

import json
import socket

import grpc
import pytest
from blake3 import blake3
from grpc_health.v1 import health_pb2, health_pb2_grpc


class Raw:
    def __init__(self, protocol, server, *options):
        self.messages, stubs = protocol
        own = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1), *options]
        self.channel = grpc.insecure_channel(server.address, own)
        self.stub = stubs.LookupStub(self.channel)

    def manifest(self, **options):
        file = self.stub.GetManifest(self.messages.GetManifestRequest(), **options).manifest
        self.digest, manifest = blake3(file).digest(), json.loads(file)
        partition = manifest["partition"]
        self.query_bytes = 4 * partition["segments"] * partition["segment_length"]
        self.hints = [shard["hint"] for layer in partition["layers"] for shard in layer["shards"]]
        return manifest

    def request(self, count=1, **fields):
        return self.messages.QueryRequest(
            **{"manifest_digest": self.digest, "queries": [bytes(self.query_bytes)] * count} | fields
        )

    def hint(self):
        return self.stub.GetHint(self.messages.GetHintRequest(digest=bytes.fromhex(self.hints[0]["digest"])))

    def is_serving(self, service=""):
        return (
            health_pb2_grpc.HealthStub(self.channel).Check(health_pb2.HealthCheckRequest(service=service)).status == 1
        )


def refusal(call):
    with pytest.raises(grpc.RpcError) as caught:
        call()
    return caught.value.code().name, dict(caught.value.trailing_metadata()).get("sotto-reason")


def connect(server):
    return socket.create_connection(("127.0.0.1", int(server.rsplit(":", 1)[1])), timeout=30)


def is_closed(connection):
    """Waits for the daemon to close it."""
    try:
        while connection.recv(4096):
            pass
    except ConnectionResetError:
        pass
    return True
