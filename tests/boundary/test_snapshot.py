"""The check of the promises fails when it should, and only then."""

import shutil
import types

import pytest
from boundary.flags import describe_flags
from boundary.json_members import JsonMembers
from boundary.npm_api import describe_npm_package
from boundary.python_api import describe_package
from boundary.snapshot import ADDING_VARIABLE, check_promises
from support.servers import ROOT

HELP = """Usage: sotto build [OPTIONS] --to <STORE> <SOURCE>...

Arguments:
  <SOURCE>...  The files

Options:
      --to <STORE>     The store [env: SOTTO_TO]
  -a, --arity <ARITY>  How many columns a key has [default: 4] [possible values: 3, 4]
      --threads <N>    Threads [default: one a core]
      --json           Print JSON
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A folder whose subject `things` has the promises `a` and `b`."""
    monkeypatch.delenv(ADDING_VARIABLE, raising=False)
    (tmp_path / "things.txt").write_text("a\nb\n")
    return tmp_path


def test_an_addition_fails_until_it_is_written_down(folder, monkeypatch):
    check_promises("things", ["b", "a"], folder)
    with pytest.raises(AssertionError, match="run `make promises`"):
        check_promises("things", ["a", "b", "c"], folder)
    monkeypatch.setenv(ADDING_VARIABLE, "1")
    check_promises("things", ["c", "a", "b"], folder)
    assert (folder / "things.txt").read_text() == "a\nb\nc\n"


@pytest.mark.parametrize("adding", ["", "1"])
@pytest.mark.parametrize("observed", [["a"], ["a", "changed b"]])
def test_a_promise_is_never_dropped(folder, monkeypatch, adding, observed):
    monkeypatch.setenv(ADDING_VARIABLE, adding)
    with pytest.raises(AssertionError, match="is a promise"):
        check_promises("things", observed, folder)
    assert (folder / "things.txt").read_text() == "a\nb\n"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("--json ", "--jsonl"),
        ("--json    ", "--json <X>"),
        ("-a, ", "    "),
        ("default: 4", "default: 3"),
        ("3, 4]", "4]"),
        ("SOTTO_TO", "SOTTO_STORE"),
        ("[OPTIONS]", "[OPTIONS] --threads <N>"),
        ("  <SOURCE>...", "  <SOURCE>"),
    ],
)
def test_a_changed_flag_is_noticed(old, new):
    assert set(describe_flags("build", HELP)) - set(describe_flags("build", HELP.replace(old, new)))


def test_help_may_be_reworded():
    reworded = HELP.replace("a key has [default: 4]", "[default: 4] hold\n          a key")
    reworded = reworded.replace("one a core", "all the cores").replace("<N>", "<COUNT>")
    assert set(describe_flags("build", reworded)) == set(describe_flags("build", HELP))


@pytest.mark.parametrize("second_sample", [{}, {"keys": None}, {"keys": 1.0}, {"keys": "1"}])
def test_a_member_that_differs_for_one_kind_of_table_is_noticed(second_sample):
    members = JsonMembers()
    members.add("build", {"keys": 1})
    assert "build: $.keys is integer" in members.describe()
    members.add("build", second_sample)
    assert "build: $.keys is integer" not in members.describe()


def python_lines(source):
    package = types.ModuleType("package")
    exec(f"__all__ = ['get']\n{source}: ...", vars(package))
    return set(describe_package(package))


@pytest.mark.parametrize(
    "changed",
    [
        "def get(name: str | int, batch: bool = False) -> bytes",
        "def get(key: str, batch: bool = False) -> bytes",
        "def get(key: str | int, batch: bool = True) -> bytes",
        "def get(key: str | int, *, batch: bool = False) -> bytes",
        "def get(key: str | int, batch: bool = False) -> bytes | None",
        "async def get(key: str | int, batch: bool = False) -> bytes",
    ],
)
def test_a_changed_python_signature_is_noticed(changed):
    assert python_lines("def get(key: str | int, batch: bool = False) -> bytes") - python_lines(changed)


@pytest.mark.parametrize(
    ("old", "new"),
    [("getMany", "getAll"), ("hintsUrl?", "hintsUrl"), ('"timed-out"', '"late"'), ("Promise<boolean>", "boolean")],
)
def test_a_changed_npm_signature_is_noticed(tmp_path, old, new):
    package = ROOT / "client/web"
    shutil.copy(package / "package.json", tmp_path)
    for file in shutil.copytree(package / "src", tmp_path / "src").rglob("*.ts"):
        file.write_text(file.read_text().replace(old, new))
    assert set(describe_npm_package(package)) - set(describe_npm_package(tmp_path))
