"""Finds circles of imports among a Rust crate's modules. `python tests/boundary/rust_imports.py CRATE...` prints them.

Siblings are compared at each level of the tree of modules, each together with all that is below it. So a module and
its own children may use each other. Comments and test-only code don't count, and the code of every platform does.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import tree_sitter_rust
from tree_sitter import Language, Node, Parser

PARSER = Parser(Language(tree_sitter_rust.language()))
TEST_ONLY = re.compile(r"#!?\[(test|\w+::test\b.*|cfg\(test\)|cfg\(all\((.*, )?test(, .*)?\)\))\]")
IGNORED_NODES = ("line_comment", "block_comment", "visibility_modifier", "string_literal", "raw_string_literal")
PATH_SEGMENTS = ("identifier", "crate", "super", "self")

# The segments of a path. A module is known by its path from the crate's root, which is the empty one.
RustPath = tuple[str, ...]


@dataclass
class Module:
    """What one module names."""

    # The paths that each name was imported from. There are several where platforms or functions differ.
    imports: defaultdict[str, list[RustPath]] = field(default_factory=lambda: defaultdict(list))
    # The paths before each `::*`.
    globs: list[RustPath] = field(default_factory=list)
    # The names of the items that it defines itself.
    items: set[str] = field(default_factory=set)
    # Every path that it mentions, with the file and line of the first mention.
    mentions: dict[RustPath, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Circle:
    """Sibling modules of which each uses every other, directly or through the rest."""

    modules: list[str]
    # One line of source for each direct use among them.
    uses: list[str]

    def __str__(self) -> str:
        return "\n  ".join([f"a circle of imports joins {', '.join(self.modules)}:", *self.uses])


class Crate:
    """The modules of the library in a folder."""

    def __init__(self, folder: Path) -> None:
        self.modules: defaultdict[RustPath, Module] = defaultdict(Module)
        self._read_file((), folder / "src/lib.rs", folder / "src")

    def _read_file(self, module: RustPath, file: Path, children_folder: Path) -> None:
        root = PARSER.parse(file.read_bytes()).root_node
        self.modules.setdefault(module, Module())
        self._read_children(module, root, file, children_folder)

    def _read_children(self, module: RustPath, parent: Node, file: Path, children_folder: Path) -> None:
        attributes: list[str] = []
        for node in parent.named_children:
            if node.type in IGNORED_NODES:
                continue
            if node.type == "inner_attribute_item" and TEST_ONLY.fullmatch(_text(node)):
                return
            if node.type == "attribute_item":
                attributes.append(_text(node))
                continue
            if not any(map(TEST_ONLY.fullmatch, attributes)):
                if node.type == "mod_item":
                    self._read_module(module, node, attributes, file, children_folder)
                else:
                    self._note(self.modules[module], node, f"{file}:{node.start_point.row + 1}")
                    if node.type not in ("use_declaration", "scoped_identifier", "scoped_type_identifier"):
                        self._read_children(module, node, file, children_folder)
            attributes = []

    def _read_module(self, parent: RustPath, node: Node, attributes: list[str], file: Path, folder: Path) -> None:
        name = _text(node.child_by_field_name("name"))
        module = (*parent, name)
        if body := node.child_by_field_name("body"):
            self.modules.setdefault(module, Module())
            self._read_children(module, body, file, folder / name)
            return
        named_files = [file.parent / path for path in re.findall(r'path = "([^"]+)"', " ".join(attributes))]
        usual_files = [path for path in (folder / f"{name}.rs", folder / name / "mod.rs") if path.exists()]
        assert named_files or usual_files, f"{file} declares the module {name}, which has no file"
        for path in named_files:
            self._read_file(module, path, path.parent)
        for path in usual_files:
            self._read_file(module, path, folder / name)

    @staticmethod
    def _note(module: Module, node: Node, place: str) -> None:
        """Records what this node imports, defines or mentions, apart from what its children do."""
        paths: list[RustPath] = []
        if node.type == "use_declaration":
            for name, path in _use_tree(node.child_by_field_name("argument"), ()):
                (module.globs if name == "*" else module.imports[name]).append(path)
                paths.append(path)
        elif node.type in ("scoped_identifier", "scoped_type_identifier"):
            paths = list(_paths_in_tokens(node))
        elif node.type == "token_tree":
            paths = [path for path in _paths_in_tokens(node) if len(path) > 1]
        elif node.type in ("identifier", "type_identifier") and _text(node)[0].isupper():
            # It may have come through a glob. A name in lower case is more likely to be a variable.
            paths = [(_text(node),)]
        elif node.type.endswith("_item") and node.parent.type == "source_file" and node.child_by_field_name("name"):
            module.items.add(_text(node.child_by_field_name("name")))
        for path in paths:
            module.mentions.setdefault(path, place)

    def modules_behind(self, module: RustPath, path: RustPath, followed: frozenset = frozenset()) -> set[RustPath]:
        """The module that defines what a path names in `module`, and those that re-export it on the way there."""
        if not path:
            return {module}
        if (module, path[0]) in followed:
            return set()
        first, *others = path
        rest = tuple(others)
        if first in ("crate", "super", "self"):
            start = {"crate": (), "super": module[:-1], "self": module}[first]
            return self.modules_behind(start, rest, followed)
        followed |= {(module, first)}
        contents = self.modules[module]
        found = {module} if first in contents.items or first in contents.imports else set()
        # A function may have the name of a module, so the last segment can be both.
        if (*module, first) in self.modules:
            found |= self.modules_behind((*module, first), rest, followed) or {(*module, first)}
        for source in contents.imports.get(first, []):
            found |= self.modules_behind(module, source + rest, followed)
        if not found:
            for glob in contents.globs:
                for source in self.modules_behind(module, glob, followed):
                    found |= self.modules_behind(source, path, followed)
        return found


def _text(node: Node) -> str:
    return node.text.decode()


def _use_tree(node: Node, prefix: RustPath) -> Iterator[tuple[str, RustPath]]:
    """Each name that a `use` brings in, or `*`, with its whole path."""

    def extended(path: Node | None) -> RustPath:
        return prefix + tuple(_text(path).split("::")) if path else prefix

    if node.type == "use_list":
        for child in node.named_children:
            if child.type not in IGNORED_NODES:
                yield from _use_tree(child, prefix)
    elif node.type == "scoped_use_list":
        yield from _use_tree(node.child_by_field_name("list"), extended(node.child_by_field_name("path")))
    elif node.type == "use_wildcard":
        yield "*", extended(node.named_child(0) if node.named_child_count else None)
    elif node.type == "use_as_clause":
        yield _text(node.child_by_field_name("alias")), extended(node.child_by_field_name("path"))
    elif node.type == "self":
        yield prefix[-1], prefix
    else:
        yield extended(node)[-1], extended(node)


def _paths_in_tokens(node: Node) -> Iterator[RustPath]:
    """Each run of names joined by `::`. A macro's arguments are bare tokens, in which the parser finds no paths."""
    path: list[str] = []
    continues = False
    for token in _tokens(node):
        is_segment = token.type in PATH_SEGMENTS or token.type == "type_identifier" or _text(token) == "$crate"
        if path and token.type != "::" and not (is_segment and continues):
            yield tuple(path)
            path = []
        if is_segment:
            path.append(_text(token).removeprefix("$"))
        continues = token.type == "::"
    if path:
        yield tuple(path)


def _tokens(node: Node) -> Iterator[Node]:
    if node.child_count == 0 or node.type in IGNORED_NODES:
        yield node
    else:
        for child in node.children:
            yield from _tokens(child)


def _uses_among_siblings(crate: Crate) -> dict[tuple[RustPath, RustPath], str]:
    """For each module and each sibling that it or its descendants use, one place where that happens."""
    uses: dict[tuple[RustPath, RustPath], str] = {}
    for module, contents in crate.modules.items():
        for path, place in contents.mentions.items():
            for used in crate.modules_behind(module, path):
                levels = (
                    level for level, names in enumerate(zip(module, used, strict=False), 1) if len(set(names)) > 1
                )
                # There is no such level if one of the two is inside the other.
                if level := next(levels, None):
                    uses.setdefault((module[:level], used[:level]), f"{place} uses {'::'.join(path)}")
    return uses


def find_circles(folder: Path) -> list[Circle]:
    """Every circle of imports in the crate in this folder."""
    uses = _uses_among_siblings(Crate(folder))
    reaches: defaultdict[RustPath, set[RustPath]] = defaultdict(set)
    for user, used in uses:
        reaches[user].add(used)
    # Warshall's transitive closure.
    for middle in list(reaches):
        for reached in reaches.values():
            if middle in reached:
                reached |= reaches[middle]
    groups = {
        frozenset(other for other in reached if module in reaches.get(other, ()))
        for module, reached in reaches.items()
        if module in reached
    }
    return [
        Circle(
            modules=sorted("::".join(module) for module in group),
            uses=sorted(
                f"{user[-1]} -> {used[-1]}: {place}" for (user, used), place in uses.items() if {user, used} <= group
            ),
        )
        for group in sorted(groups, key=sorted)
    ]


if __name__ == "__main__":
    circles = [circle for folder in sys.argv[1:] for circle in find_circles(Path(folder))]
    print("\n".join(map(str, circles)) or "no circles")
    sys.exit(1 if circles else 0)
