"""`sotto serve` and `sotto get` together, and the commands that look after a store."""

import functools
import http.server
import json
import socket
import subprocess
import sys
import threading
import time

import pytest
from support.command import flip_a_bit
from support.servers import ROOT


@pytest.fixture
def table(sotto):
    """The command, with a `store` whose keys and values include a null, an empty key and bytes that aren't UTF-8."""
    sotto.build(
        sotto.write(k=[b"a", b"null", b"raw", b"\xff", b""], v=[b"text", None, b"\xff\x00", b"odd key", b"no key"])
    )
    return sotto


def test_get_prints_a_line_for_each_key(table):
    with table.serve() as server:
        plain = table.run("get", "a", "missing", "null", "raw", "--server", server, status=1)
        assert plain.stdout == b"text\n\n\n\xff\x00\n"
        assert '"missing": not found' in plain.stderr and '"null": the value is null' in plain.stderr
        assert table.run("get", "null", "", "--server", server).stdout == b"\nno key\n"
        assert table.get(server, "a", "missing", "null", "raw") == [
            {"key": "a", "found": True, "value": "text", "version": 1},
            {"key": "missing", "found": False, "version": 1},
            {"key": "null", "found": True, "value": None, "version": 1},
            {"key": "raw", "found": True, "value_base64": "/wA=", "version": 1},
        ]
        assert table.run("get", "--hex", "FF", "61", "--server", server).stdout == b"odd key\ntext\n"
        assert "is not hex" in table.fails("get", "--hex", "6", "--server", server)


def test_get_takes_a_file_of_keys(table):
    (table.folder / "keys.txt").write_bytes("a\r\n\r\nmissing\r\n".encode("utf-16"))
    with table.serve() as server:
        result = table.run("get", "--keys-file", "keys.txt", "--server", server, status=1)
        assert result.stdout == b"text\n\n" and "keys.txt line 3" in result.stderr
        piped = table.run("get", "--keys-file", "-", "--server", server, stdin=b"a\n" * 99 + b"a")
        assert piped.stdout == b"text\n" * 100
        assert "can't read absent.txt" in table.fails("get", "--keys-file", "absent.txt", "--server", server)


def test_get_says_when_no_daemon_is_there(sotto):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert "can't reach the daemon" in sotto.fails("get", "a", "--server", f"127.0.0.1:{unused.getsockname()[1]}")
    assert "server URL" in sotto.fails("get", "a", "--server", "ftp://127.0.0.1")


def test_hints_come_from_a_static_server(table):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=table.folder / "store")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as cdn:
        threading.Thread(target=cdn.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{cdn.server_port}/public"
        with table.serve("store", "--hints-url", url) as server:
            assert "downloaded" in table.run("get", "a", "--server", server).stderr
            flip_a_bit(next((table.folder / "store/public/hints").iterdir()))
            assert table.run("get", "a", "--server", server).stderr == ""
            assert f"the hint from {url}" in table.fails(
                "get", "a", "--server", server, "--cache", "new", "--timeout", 1
            )
            wrong = ["--cache", "new", "--hints", f"{url}/wrong", "--timeout", 1]
            assert "404" in table.fails("get", "a", "--server", server, *wrong)
        cdn.shutdown()


def test_serve_waits_for_a_first_version_and_notices_the_next(sotto):
    with sotto.start("serve", "store", "--listen", "127.0.0.1:0", "--poll", "0.05") as daemon:
        try:
            assert any(b"holds no version yet" in line for line in daemon.stderr)
            sotto.build(sotto.write(k=["a"], v=["one"]))
            server = daemon.stdout.readline().decode().split()[-1]
            assert sotto.get(server, "a")[0]["value"] == "one"
            sotto.build(sotto.write(k=["a"], v=["two"]))
            while (line := sotto.get(server, "a")[0])["version"] == 1:
                time.sleep(0.05)
            assert line["value"] == "two"
            assert "can't listen" in sotto.fails("serve", "store", "--listen", server)
        finally:
            daemon.terminate()


def test_a_damaged_shard_is_never_served(table):
    shard = next((table.folder / "store/private/shards").iterdir())
    with table.serve("store", "--cache", "copies"):
        pass
    flip_a_bit(table.folder / "copies/table-" / shard.name)
    with table.serve("store", "--cache", "copies") as server:
        flip_a_bit(shard)
        assert table.get(server, "a")[0]["value"] == "text"
    assert "the shard is damaged" in table.fails("serve", "store", "--listen", "127.0.0.1:0")
    assert shard.name in table.run("verify", "store", status=2).stderr


def test_several_tables_go_by_name(table):
    table.build(table.write(k=["a"], v=["other"]), to="second")
    with table.serve("--table", "one=store", "--table", "two=second") as server:
        assert [table.get(server, "a", "--table", name)[0]["value"] for name in ["one", "two"]] == ["text", "other"]
        assert "it has: one, two" in table.fails("get", "a", "--server", server)


def test_versions_rollback_and_gc(sotto):
    built = [sotto.build(sotto.write(k=["a"], v=[value]), "--full") for value in ["one", "two", "three"]]
    assert b"published version 4" in sotto.run("rollback", "store", 2).stdout
    listed = json.loads(sotto.run("versions", "store", "--json").stdout)
    assert all(version.items() <= build.items() for version, build in zip(listed[:3], built, strict=True))
    assert (listed[3]["version"], listed[3]["restores"]) == (4, 2)
    assert b"restores 2" in sotto.run("versions", "store").stdout
    assert b"deleted 0 files" in sotto.run("gc", "store", "--keep", 1).stdout
    sotto.run("gc", "store", "--keep", 1, "--min-age", 0)
    assert len(sotto.objects()) == 2 and sotto.values("a") == ["two"]
    assert b"1 version whole" in sotto.run("verify", "store").stdout
    assert "has been collected" in sotto.fails("rollback", "store", 1)
    assert "no version 9" in sotto.fails("rollback", "store", 9)
    assert "doesn't exist" in sotto.fails("versions", "typo")


def test_the_demo_runs(packaged):
    demo = [sys.executable, ROOT / "examples/demo.py", *packaged.command]
    output = subprocess.run(demo, check=True, stdout=subprocess.PIPE, text=True, env=packaged.env).stdout
    assert output.count("Type 2 diabetes mellitus without complications") == 3 and "(not found)" in output
    seen = [line.split()[-3:] for line in output.splitlines() if " bytes: " in line]
    assert len({length for length, _, _ in seen}) == 1 and len({tail for _, _, tail in seen}) == 4
