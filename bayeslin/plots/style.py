"""Axes, colours and legends. No series is told from another by its colour alone."""

import re
from typing import Any

import numpy as np

from bayeslin.errors import DataError

# Okabe and Ito's palette, without its yellow, which is lost on white.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED, GREEN, _, ORANGE, SKY, BLACK = COLORS
GREY = "#777777"
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
MARKERS = ("o", "^", "s", "D", "v", "P", "X", "*")
UNLABELLED = re.compile(r"_child\d+|_nolegend_|")


def line_style(number: int) -> dict[str, Any]:
    return {"color": COLORS[number % len(COLORS)], "linestyle": DASHES[number % len(DASHES)]}


def marker_style(number: int) -> dict[str, Any]:
    return {"color": COLORS[number % len(COLORS)], "marker": MARKERS[number % len(MARKERS)]}


def series_style(number: int) -> dict[str, Any]:
    return line_style(number) | marker_style(number) | {"markersize": 5}


def text(name: Any) -> str:
    """A user's name, in which Matplotlib will not read $ as the start of a formula."""
    return str(name).replace("$", r"\$")


def panels(ax: Any, count: int, size: tuple[float, float], across: int = 3) -> Any:
    """A flat array of `count` axes: the user's, or new ones of this size on one figure."""
    import matplotlib.pyplot as plt

    if ax is not None:
        given = np.ravel(ax)
        if len(given) != count or not all(isinstance(one, plt.Axes) for one in given):
            raise DataError(
                f"ax={ax!r} does not fit: this plot needs {count} Matplotlib axes. Make them with "
                f"plt.subplots(1, {count}), or leave ax out."
            )
        return given
    columns = min(count, across)
    rows = -(-count // columns)
    figure = plt.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    made = np.array([figure.add_subplot(rows, columns, at + 1) for at in range(count)])
    for one in made:
        one.spines[["top", "right"]].set_visible(False)
    return made


def panel(ax: Any) -> Any:
    return panels(ax, 1, (6.4, 4.4))[0]


def legend(ax: Any, *, on_figure: bool = False, **options: Any) -> None:
    """List every labelled artist, even one whose name begins with an underscore."""
    drawn = {*ax.lines, *ax.collections, *ax.patches}
    labelled = {
        artist.get_label(): artist
        for artist in ax.get_children()
        if artist in drawn and not UNLABELLED.fullmatch(artist.get_label())
    }
    options = {"fontsize": "small", "handlelength": 2.8, "edgecolor": "none"} | options
    owner = ax.figure if on_figure else ax
    box = owner.legend(list(labelled.values()), ["name"] * len(labelled), **options)
    for entry, label in zip(box.get_texts(), labelled):
        entry.set_text(label)


def shared_legend(axes: Any, own_figure: bool) -> None:
    """One legend for several panels: below them or, on a user's figure, inside the first."""
    if own_figure:
        legend(axes[0], on_figure=True, loc="outside lower center", ncols=min(2 * len(axes), 6))
    else:
        legend(axes[0])
