"""What one build's clients and daemons keep on disk serves the other's, with no new download or set-up."""

import json
import shutil

import pytest
from released.reading import check_with_command, check_with_python
from support.kinds import KINDS, KINDS_BY_NAME


def get(build, folder, server, kind, *keys):
    """Runs `sotto get` with the cache in `client`, and returns what it wrote to standard error."""
    arguments = ["get", *keys, "--server", server, "--cache", "client", *kind.get_flags]
    return build.command(folder).run(*arguments, status=(0, 1)).stderr


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_caches_and_state_outlive_a_change_of_build(kind, both_orders, store_of, folder):
    before, after = both_orders
    store = shutil.copytree(store_of(before, kind), folder / "store")
    serve = ["store", "--cache", "daemon", *kind.serve_flags]
    with before.command(folder).serve(*serve) as server:
        notes = get(before, folder, server, kind, *kind.probes())
        assert ("downloaded" in notes or "set up" in notes) == ("whispir" not in kind.name)
    client_files = set(before.command(folder).files("client"))
    daemon_files = set(before.command(folder).files("daemon"))

    # Without its store, the daemon has only what the other one kept.
    shutil.rmtree(store)
    with after.command(folder).serve(*serve, "--listen", server.address) as server:
        notes = get(after, folder, server, kind, *kind.probes())
        assert "downloaded" not in notes and "set up" not in notes and "warning" not in notes
        check_with_command(after, folder, server, kind, "--cache", "client")
        check_with_python(after, folder, server, kind, cache="client")
    assert set(after.command(folder).files("client")) == client_files
    assert set(after.command(folder).files("daemon")) == daemon_files


def test_a_copy_and_its_account_go_on_where_the_other_build_left_them(both_orders, store_of, folder):
    kind = KINDS_BY_NAME["chargeable"]
    first, second = both_orders
    (folder / "tokens").write_text("secret\n")
    token = ["--token-file", "tokens"]
    serve = [store_of(first, kind), "--state", "state", *kind.serve_flags, *token]
    address = "127.0.0.1:0"
    # The journal remembers key-1, so its second lookup is not a hit.
    for turn, (build, key) in enumerate([(first, "key-1"), (second, "key-2"), (second, "key-1"), (first, "absent")]):
        with build.command(folder).serve(*serve, "--listen", address) as server:
            assert ("set up" in get(build, folder, server, kind, key, *token)) == (turn == 0)
            address = server.address
    for build in both_orders:
        [account] = json.loads(build.command(folder).run("usage", "state", "--json", *token).stdout)
        assert (account["client"], account["lookups"], account["hits"]) == ("line 1", 4, 2)
