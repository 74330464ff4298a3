"""Holding what a build shows against the promises in promises/, which has a file for each subject.

A promise is one line. A line that goes missing is a broken promise, and so is one that changes. A line that is new
must be written down with `make promises`, which never removes one.
"""

import os
from collections.abc import Iterable
from pathlib import Path

PROMISES = Path(__file__).with_name("promises")
# `make promises` sets this.
ADDING_VARIABLE = "SOTTO_ADD_PROMISES"


def check_promises(subject: str, observed: Iterable[str], folder: Path = PROMISES) -> None:
    """Fails unless the lines that were observed are those of the subject's file."""
    __tracebackhide__ = True
    file = folder / f"{subject}.txt"
    promised = set(file.read_text().splitlines()) if file.exists() else set()
    lines = set(observed)
    broken = promised - lines
    new = lines - promised
    if broken:
        raise AssertionError(
            f"Each of these lines of {file.name} is a promise to users (docs/compatibility.md), and no longer holds:\n"
            f"{_indented(broken)}\nThese lines are new:\n{_indented(new) or '  none'}\n"
            "Restore the behaviour. `make promises` adds lines, but refuses to drop or change any."
        )
    if new and os.environ.get(ADDING_VARIABLE):
        file.write_text("".join(f"{line}\n" for line in sorted(lines)))
    elif new:
        raise AssertionError(
            f"These lines are not in {file.name} yet:\n{_indented(new)}\n"
            "If every later release should keep them, run `make promises` and commit the file."
        )


def _indented(lines: set[str]) -> str:
    return "\n".join(f"  {line}" for line in sorted(lines))
