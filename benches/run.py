"""Runs the benchmarks named, or all, and prints one table. `make bench` builds what they need."""

import argparse
from collections.abc import Callable, Iterator

import lookup
from figures import Figure

BENCHMARKS: dict[str, Callable[[int], Iterator[Figure]]] = {
    "wide": lookup.wide,
    "frodo": lookup.frodo,
    "codes": lookup.codes,
    "peer": lookup.peer,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--keys", type=int, default=1 << 20, help="keys in Wide; the targets are for the default")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"no benchmark {', '.join(unknown)}")
    rows = [figure.row() for name in arguments.names or BENCHMARKS for figure in BENCHMARKS[name](arguments.keys)]
    print("| Figure | Measured | Target | Detail |", "|---|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()
