import asyncio
import contextlib
import datetime
import json
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from support.command import eventually


@pytest.fixture
def api(packages, sotto, monkeypatch):
    import sotto_client

    monkeypatch.setenv("XDG_CACHE_HOME", sotto.env["XDG_CACHE_HOME"])
    return sotto_client


@pytest.fixture
def server(sotto):
    sotto.build(sotto.write(k=["a", "null", "empty", "é"], v=[b"text", None, b"", b"\xff"]))
    with sotto.serve("store", "--keep", 1) as server:
        yield server


@contextlib.contextmanager
def stopped(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def test_the_shared_vectors(api, sotto, vectors):
    with sotto.serve() as server, api.Client(server, trust_keys=[vectors["signer"]]) as client:
        for case in vectors["lookups"]:
            value = case["value"] and bytes.fromhex(case["value"])
            assert client.lookup(case["key"]) == (case["found"], b"" if value == "" else value, vectors["version"])
        for key in vectors["invalid_keys"]:
            with pytest.raises(api.InvalidKeyError):
                client.get(key)
        assert client.get(("DE", 7)) == b"seven"


def test_values_nulls_and_misses(api, server):
    with api.Client(f"{server}/") as client:
        keys, values = ["a", b"null", "none", "empty", "é"], [b"text", None, None, b"", b"\xff"]
        assert (
            client.get_many(iter(keys))
            == client.get_many(keys, batch=True)
            == [client.get(key) for key in keys]
            == values
        )
        assert [key in client for key in keys] == [True, True, False, True, True] and client.get_many([]) == []
        assert client.lookup("null") == api.Lookup(True, None, 1) and client.prepare(20) >= 20
        assert pickle.loads(pickle.dumps(client)).get("a") == b"text"
        for call in [lambda: client.get(1.5), lambda: client.get_many("a"), lambda: api.Client(server, cach=False)]:
            with pytest.raises(TypeError):
                call()
    with pytest.raises(api.Error, match="closed"):
        client.get("a")
    with pytest.raises(api.UntrustedError, match="not signed"):
        api.Client(server, trust_keys=["00" * 32])
    with pytest.raises(api.RefusedError):
        api.Client(server, table="other")


def test_typed_keys(api, sotto):
    day = datetime.date(2026, 1, 31)
    sotto.build(sotto.write(a=[day], b=[Decimal("100.00")], c=[True], d=[-7], v=["here"]), key="a,b,c,d")
    with sotto.serve() as server:
        assert api.Client(server).get((day, Decimal("1E+2"), True, -7)) == b"here"


def test_manual_mode(api, sotto, server):
    client = api.Client(server, refresh="manual")
    with pytest.raises(api.RefreshNeededError):
        client.get("a")
    assert client.refresh() == 1 and client.get("a") == b"text"
    built = sotto.build(sotto.write(k=["a"], v=[b"new"]), "--changes")
    eventually(lambda: client.refresh_cost() == (2, built["new_hint_bytes"]))
    with pytest.raises(api.RefreshNeededError):
        client.get("a")
    assert client.refresh() == client.version == 2 and client.get("a") == b"new"


def test_asyncio(api, server):
    async def main():
        async with api.AsyncClient(server) as client:
            assert await asyncio.gather(*map(client.get, ["a", "none"] * 20)) == [b"text", None] * 20
            with stopped(server), pytest.raises(TimeoutError):
                await asyncio.wait_for(client.get("a"), 0.1)
            assert await client.contains("null") and await client.get_many(["empty"]) == [b""]

    asyncio.run(main())


def test_a_waiting_lookup_holds_no_gil_and_ends_at_its_timeout(api, server):
    client = api.Client(server, timeout=1)
    client.get("a")
    with ThreadPoolExecutor() as threads, stopped(server):
        waiting, spins = threads.submit(client.get, "a"), 0
        while not waiting.done():
            spins += 1
    assert spins > 1_000 and waiting.exception().code == "timed-out"


def test_ctrl_c_ends_a_lookup(packaged, server):
    script = f"import sotto_client; c = sotto_client.Client({server!r}, timeout=900); input('\\n'); c.get('a')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], env=packaged.env, **pipes) as process:
        process.stdout.readline()
        with stopped(server):
            threading.Timer(0.5, process.send_signal, [signal.SIGINT]).start()
            error = process.communicate(b"\n", timeout=60)[1]
    assert b"KeyboardInterrupt" in error and b"in get" in error


def test_a_child_of_a_fork_has_its_own_queries(packaged, server):
    script = f"""
import os, sotto_client
client = sotto_client.Client({server!r}, prepared=0)
assert client.prepare(5) == 5
children = []
for _ in range(4):
    if not (child := os.fork()):
        os._exit(0 if client.prepare(0) == 0 and client.get("a") == b"text" else 1)
    children.append(child)
assert [os.waitpid(child, 0)[1] for child in children] == [0] * 4
assert client.prepare(0) == 5 and client.get("a") == b"text"
"""
    subprocess.run([sys.executable, "-c", script], env=packaged.env, check=True, timeout=120)


def test_processes_share_a_cache_while_versions_change(sotto, server):
    for round in range(4):
        gets = [sotto.start("get", "a", "--server", server, "--json") for _ in range(6)]
        sotto.build(sotto.write(k=["a"], v=[b"%d" % (round + 2)]), "--changes", "--full")
        for get in gets:
            out, err = get.communicate()
            assert b"error" not in err and b"warning" not in err, err
            assert (line := json.loads(out))["value"] in ("text", str(line["version"]))
    eventually(lambda: sotto.get(server, "a")[0]["version"] == 5)
    assert len(sotto.files("cache")) == 2


@pytest.mark.parametrize("flags", ["--scheme whispir", "--scheme pai --chargeable", "--set --reveal-bits 2"])
def test_the_other_schemes_with_blinded_keys(api, sotto, flags):
    sotto.run("keygen", "--blind", "key")
    sotto.build(sotto.write(k=range(500), v=["text"] * 500), "--blind-key", "key", *flags.split())
    with sotto.serve("store", "--blind-key", "key") as server:
        with pytest.raises(api.RevealsError) if "reveal" in flags else contextlib.nullcontext():
            api.Client(server)
        client = api.Client(server, allow_reveal_bits=2)
        assert 7 in client and 500 not in client and client.get(7) == (None if "set" in flags else b"text")
