"""The members of JSON outputs, with their types, over many samples of each output."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

TYPE_NAMES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}


class JsonMembers:
    """What has been seen at each path of some outputs. A path reads as in jq, after the output's name."""

    def __init__(self) -> None:
        self._types: defaultdict[str, set[str]] = defaultdict(set)
        self._object_counts: Counter[str] = Counter()
        # By the path of an object and the name of its member.
        self._member_counts: Counter[tuple[str, str]] = Counter()

    def add(self, output: str, sample: Any) -> None:
        """Takes in one sample of the output that has this name."""
        self._visit(f"{output}: $", sample)

    def _visit(self, path: str, value: Any) -> None:
        self._types[path].add(TYPE_NAMES[type(value)])
        if isinstance(value, list):
            for item in value:
                self._visit(f"{path}[]", item)
        elif isinstance(value, dict):
            self._object_counts[path] += 1
            for name, member in value.items():
                self._member_counts[path, name] += 1
                self._visit(f"{path}.{name}", member)

    def describe(self) -> Iterator[str]:
        """A line for each path. It changes if the path gains or loses a type, or if one sample comes to lack it."""
        sometimes_absent = {
            f"{path}.{name}" for (path, name), count in self._member_counts.items() if count < self._object_counts[path]
        }
        for path, types in self._types.items():
            absence = ", or absent" if path in sometimes_absent else ""
            yield f"{path} is {' or '.join(sorted(types))}{absence}"
