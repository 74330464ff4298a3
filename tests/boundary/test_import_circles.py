"""No circle of imports joins the modules of a crate, but for a module and its own children."""

import pytest
from boundary.rust_imports import find_circles
from support.servers import ROOT

# A made-up crate in which `b` uses `a`, and nothing uses `b`. Each case below adds one way for `a` to use `b`.
CRATE = {
    "lib.rs": "mod a; mod b; mod c; pub use b::B; pub use b::B as Renamed; pub use c::*;",
    "a.rs": "pub struct A;",
    "b/mod.rs": "mod inner; use crate::a::A; pub use inner::Inner; pub struct B;",
    "b/inner.rs": "use super::B; pub struct Inner;",
    "c.rs": "pub struct C;",
}


def circles(folder, additions):
    for name in CRATE.keys() | additions.keys():
        file = folder / "src" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{CRATE.get(name, '')}\n{additions.get(name, '')}\n")
    return [circle.modules for circle in find_circles(folder)]


@pytest.mark.parametrize("crate", ["client", "daemon", "pir"])
def test_the_crate_has_no_circle(crate):
    found = find_circles(ROOT / crate)
    assert not found, "\n".join(map(str, found))


@pytest.mark.parametrize(
    "use_of_b",
    [
        "use crate::b::B;",
        "use super::b;",
        "use crate::{c::C, b::{self, Inner}};",
        "use crate::b::*;",
        "use crate::B;",
        "use crate::Renamed as Other;",
        "use super::*; fn f(_: B) {}",
        "fn f() { use crate::b::B; }",
        "fn f(_: Vec<crate::b::Inner>) {}",
        "fn f() { Vec::<crate::B>::new(); }",
        "fn f() { self::super::B::new(); }",
        'fn f() { println!("{:?}", crate::B); }',
        "macro_rules! m { () => { $crate::B } }",
        "impl crate::B {}",
        "mod child { use super::super::B; }",
        "#[cfg(not(test))] use crate::B;",
    ],
)
def test_every_form_of_use_closes_a_circle(tmp_path, use_of_b):
    assert circles(tmp_path, {"a.rs": use_of_b}) == [["a", "b"]]


@pytest.mark.parametrize(
    "no_use_of_b",
    [
        "",
        "/// See [`crate::B`].\nfn f() { /* crate::B */ }",
        'const NAME: &str = "crate::B";',
        "#[cfg(test)]\n/// The tests.\nmod tests { use crate::B; }",
        "#[cfg(test)] mod tests;",
        "#[cfg(all(unix, test))] use crate::B;",
        "impl A { #[cfg(test)] fn f(_: crate::B) {} }",
        "use other_crate::b::B; fn f(b: B) { b.f() }",
    ],
)
def test_comments_tests_and_other_crates_close_none(tmp_path, no_use_of_b):
    assert circles(tmp_path, {"a.rs": no_use_of_b}) == []


def test_a_longer_circle_is_found_through_a_glob_and_a_child(tmp_path):
    assert circles(tmp_path, {"a.rs": "use crate::C;", "c.rs": "use crate::b::Inner;"}) == [["a", "b", "c"]]


def test_children_are_compared_with_each_other(tmp_path):
    additions = {
        "b/mod.rs": "mod other;",
        "b/inner.rs": "use super::other::Other;",
        "b/other.rs": "use super::Inner; pub struct Other;",
    }
    assert circles(tmp_path, additions) == [["b::inner", "b::other"]]


def test_each_platforms_file_counts(tmp_path):
    additions = {"a.rs": '#[cfg_attr(target_family = "wasm", path = "web.rs")] mod this;', "web.rs": "use crate::B;"}
    assert circles(tmp_path, additions) == [["a", "b"]]
