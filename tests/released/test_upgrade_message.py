"""A reader says "upgrade", and not "invalid", for a version whose `requires` names a feature that it doesn't know."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from blake3 import blake3
from support.command import eventually
from support.kinds import KINDS_BY_NAME, newest_manifest

FEATURE = "a-feature-of-a-later-release"
KIND = KINDS_BY_NAME["simple"]
PACKED_KIND = KINDS_BY_NAME["packed"]
PACKED_FEATURE = "packed-scheme"


@pytest.fixture(params=["release", "today"])
def reader(request, release, today):
    return release if request.param == "release" else today


def publish_from_a_later_release(store):
    """Adds version 2, which needs an unknown feature and has a scheme that is invalid without it. Returns its file."""
    manifest = newest_manifest(store) | {"version": 2, "requires": [FEATURE], "scheme": {"name": "a-later-scheme"}}
    del manifest["checksum"]
    checked_bytes = json.dumps(manifest, separators=(",", ":")).removesuffix("}").encode()
    file = checked_bytes + f',"checksum":"{blake3(checked_bytes).hexdigest()}"}}\n'.encode()
    (store / "public/versions/0000000002.json").write_bytes(file)
    latest = json.loads((store / "public/latest.json").read_text()) | {
        "version": 2,
        "manifest": blake3(file).hexdigest(),
    }
    (store / "public/latest.json").write_text(json.dumps(latest))
    return file


def assert_says_upgrade(message, feature=FEATURE):
    assert feature in message and "upgrade Sotto" in message and "not valid" not in message


def test_a_daemon_says_upgrade_and_goes_on_serving_the_version_before(reader, today, folder):
    KIND.publish(today.command(folder), 1)
    sotto = reader.command(folder)
    with sotto.serve() as server:
        publish_from_a_later_release(folder / "store")
        eventually(lambda: server.metric('store_trouble{table=""}') == 1 and FEATURE in server.log.read_text())
        assert_says_upgrade(server.log.read_text())
        assert sotto.get(server, "key-0")[0]["version"] == 1

    (folder / "store/public/versions/0000000001.json").unlink()
    assert_says_upgrade(sotto.fails("serve", "store", "--listen", "127.0.0.1:0"))


def test_a_build_says_upgrade_and_leaves_the_store_alone(reader, today, folder):
    KIND.publish(today.command(folder), 1)
    publish_from_a_later_release(folder / "store")
    assert_says_upgrade(reader.command(folder).refuses("data.parquet"))


def test_clients_say_upgrade(reader, today, folder):
    KIND.publish(today.command(folder), 1)
    with later_daemon(publish_from_a_later_release(folder / "store")) as server:
        assert_says_upgrade(reader.command(folder).fails("get", "key-0", "--server", server))
        error = reader.look_up_in_python(folder, server, ["key-0"])["error"]
    assert_says_upgrade(error["message"])
    assert error["code"] == "version"


def test_a_released_daemon_says_upgrade_when_its_store_turns_to_packed(release, today, folder):
    KIND.publish(today.command(folder), 1)
    sotto = release.command(folder)
    with sotto.serve() as server:
        PACKED_KIND.build(today.command(folder), 1, "store", "--reconfigure")
        eventually(lambda: server.metric('store_trouble{table=""}') == 1 and PACKED_FEATURE in server.log.read_text())
        assert_says_upgrade(server.log.read_text(), PACKED_FEATURE)
        assert sotto.get(server, "key-0")[0]["version"] == 1


def test_a_release_says_upgrade_wherever_it_meets_a_packed_store(release, today, folder):
    PACKED_KIND.publish(today.command(folder), 1)
    sotto = release.command(folder)
    assert_says_upgrade(sotto.fails("serve", "store", "--listen", "127.0.0.1:0"), PACKED_FEATURE)
    assert_says_upgrade(sotto.refuses("data.parquet"), PACKED_FEATURE)

    with today.command(folder).serve() as server:
        assert_says_upgrade(sotto.fails("get", "key-0", "--server", server), PACKED_FEATURE)
        error = release.look_up_in_python(folder, server, ["key-0"])["error"]
    assert_says_upgrade(error["message"], PACKED_FEATURE)
    assert error["code"] == "version"


@contextlib.contextmanager
def later_daemon(manifest):
    """Stands in for a daemon of a later release, which offers this manifest. Yields its URL."""
    # A GetManifestResponse with only its first field, whose length takes two bytes as a varint.
    assert 1 << 7 <= len(manifest) < 1 << 14
    response = bytes([0x0A, len(manifest) & 0x7F | 0x80, len(manifest) >> 7]) + manifest
    methods = {"GetManifest": grpc.unary_unary_rpc_method_handler(lambda request, context: response)}
    with ThreadPoolExecutor(1) as threads:
        server = grpc.server(threads, [grpc.method_handlers_generic_handler("sotto.v1.Lookup", methods)])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            server.stop(grace=None).wait()
