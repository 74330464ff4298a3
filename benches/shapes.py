"""Every scheme on the shapes of the ChalametPIR paper, beside its tables 1, 2 and 5."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import plots
from figures import Figure
from processes import lookup_bytes, plan, synthetic
from whispir import fits


class Shape(NamedTuple):
    """A table's shape, with the paper's figures for it.

    Those are kB of query + answer at arity 4, MB of hint, and ms on an M1 Max or a c5.9xlarge.
    """

    log_keys: int
    value_bytes: int
    balanced: float
    frodo: float
    hint: float | None
    answer_ms: float


SHAPES = [
    Shape(16, 1024, 62.3, 279.2, 32.07, 6.55),
    Shape(17, 1024, 87.3, 556.2, 45.35, 12.5),
    Shape(18, 1024, 124.7, 1109.2, 64.14, 24.5),
    Shape(19, 1024, 176.6, 2215.6, 90.71, 54.1),
    Shape(20, 1024, 249.4, 4427.6, 128.28, 116.9),
    Shape(20, 256, 124.7, 4424.9, None, 133.6),
    Shape(17, 30_000, 500.8, 649.0, None, 1846.6),
    Shape(14, 100_000, 353.3, 360.0, None, 760.6),
]
VARIANTS: dict[str, dict[str, Any]] = {
    "arity 4": {},
    "arity 3": {"arity": 3},
    "frodo": {"layout": "frodo"},
    "packed": {"scheme": "packed"},
    "whispir": {"scheme": "whispir"},
}


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


def compare(keys: int) -> Iterator[Figure]:
    """Each scheme's traffic on each shape, with its scan's time where the table fits in memory."""
    bars = []
    for shape in SHAPES:
        data = {"keys": max(1, keys << shape.log_keys >> 20), "value_bytes": shape.value_bytes}
        name = f"2^{shape.log_keys} × {shape.value_bytes:,} B"
        schemes = plan(**data, max_hint="16GiB")
        sizes = {
            label: schemes[flags["scheme"]] if "scheme" in flags else plan(**data, **flags)["simple"]
            for label, flags in VARIANTS.items()
        }
        timed = [label for label in VARIANTS if fits(sizes[label]["table_bytes"])]
        scans = synthetic([data | VARIANTS[label] for label in timed])
        times = {label: scan["scan_seconds"] * 1e3 for label, scan in zip(timed, scans, strict=True)}
        ms = {label: f"{times[label]:,.1f} ms" if label in times else "too large to time here" for label in VARIANTS}
        kb = {label: lookup_bytes(one) / 1e3 for label, one in sizes.items()}

        published = f"{shape.balanced:,.0f} kB" + (f", hint {shape.hint:.0f} MB" if shape.hint else "")
        detail = f"hint {megabytes(sizes['arity 4']['hint_bytes'])}; {ms['arity 4']}. "
        detail += f"Arity 3: {kb['arity 3']:,.0f} kB; {ms['arity 3']}. Published: {published}"
        yield Figure(f"{name}: `simple`", kb["arity 4"], " kB", detail=detail)
        detail = f"hint {megabytes(sizes['frodo']['hint_bytes'])}; {ms['frodo']}. "
        detail += f"Published: {shape.frodo:,.0f} kB; {shape.answer_ms:,.1f} ms on another machine"
        yield Figure(f"{name}: `--layout frodo`", kb["frodo"], " kB", detail=detail)
        detail = f"hint {sizes['packed']['hint_bytes'] / 1e3:,.0f} kB; "
        detail += f"memory {sizes['packed']['table_bytes'] / 1e9:.2f} GB; {ms['packed']}"
        yield Figure(f"{name}: `packed`", kb["packed"], " kB", detail=detail)
        yield Figure(
            f"{name}: `whispir`",
            kb["whispir"],
            " kB",
            detail=f"memory {sizes['whispir']['table_bytes'] / 1e9:.1f} GB; {ms['whispir']}",
        )
        double = (
            "can't hold it"
            if "refusal" in schemes["double"]
            else f"would need a hint of {schemes['double']['hint_bytes'] / 1e9:.1f} GB"
        )
        yield Figure(
            f"{name}: `pai`",
            lookup_bytes(schemes["pai"]) / 1e3,
            " kB",
            detail=f"set-up {schemes['pai']['setup_bytes'] / 1e9:.1f} GB. `double` {double}",
        )
        bars.append((name, times.get("arity 4", 0), times.get("packed", 0), times.get("whispir", 0), shape.answer_ms))
    plots.shapes(bars)
