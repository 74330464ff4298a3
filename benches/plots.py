"""The manual's plots."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import datasets
import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

FOLDER = datasets.ROOT / "docs"
# The colours of our main series, of our second and third ones, and of published figures.
OURS = "#1f5fbf"
SECOND = "#6aa5e8"
THIRD = "#2a9d6f"
THEIRS = "#8a8a8a"


@contextmanager
def plot(name: str, title: str) -> Iterator[Axes]:
    """Gives axes to draw on, and then saves them as an SVG file that is the same for the same data."""
    figure = Figure(figsize=(7.5, 4), layout="constrained")
    axes = figure.subplots()
    axes.set_title(title, loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    yield axes
    axes.legend(frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": name}):
        figure.savefig(FOLDER / f"{name}.svg", metadata={"Date": None})


def trade(points: Sequence[tuple[int, float]]) -> None:
    """Plots `whispir`'s seconds against its bytes of traffic."""
    # The paper's text gives these points; those that it only draws are left out.
    published = {"WhisPIR, at most": (1.0, 1.0), "Spiral": (15.8, 2.1), "SimplePIR": (126.0, 0.125)}
    with plot("whispir", "One lookup in 1 GiB by a client with no state") as axes:
        axes.plot(
            [traffic / 1e6 for traffic, _ in points],
            [time for _, time in points],
            "o-",
            color=OURS,
            label="whispir, by --max-traffic",
        )
        axes.plot(
            *zip(*published.values(), strict=True), "s", color=THEIRS, label="The WhisPIR paper, on another machine"
        )
        for name, point in published.items():
            axes.annotate(name, point, (7, 4), textcoords="offset points", color=THEIRS)
        axes.set(
            xscale="log", xlim=(0.4, 400), ylim=(0, 2.6), xlabel="Traffic, MB", ylabel="Server's time on one thread, s"
        )
        axes.xaxis.set_major_formatter("{x:g}")


def shapes(rows: Sequence[tuple[str, float, float, float, float]]) -> None:
    """Plots rows of a shape's name and the ms of `simple`, `packed`, `whispir` and the paper."""
    series = [
        ("simple", OURS),
        ("packed", THIRD),
        ("whispir", SECOND),
        ("ChalametPIR's paper, on other machines", THEIRS),
    ]
    with plot("shapes", "The time of one answer on one thread") as axes:
        for index, (label, colour) in enumerate(series):
            axes.bar(
                [place + 0.21 * (index - 1.5) for place in range(len(rows))],
                [row[1:][index] for row in rows],
                0.19,
                color=colour,
                label=label,
            )
        axes.set_xticks(range(len(rows)), [name.replace(" × ", " ×\n") for name, *_ in rows])
        axes.set(yscale="log", ylabel="ms")
        axes.yaxis.set_major_formatter("{x:g}")
