"""The figures of the variance-reduction notebook."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
from matplotlib.ticker import PercentFormatter

from loaderbench.results.record import Curve


def show_panels(panels: Mapping[str, Sequence[Curve]], levels: Sequence[float] = ()) -> None:
    """Each group of curves under its title, side by side. `levels` are dotted across the last panel."""
    if not all(panels.values()):
        return
    _, grid = plt.subplots(1, len(panels), figsize=(11, 3.8), layout="constrained", squeeze=False)
    for axes, (title, curves) in zip(grid.flat, panels.items(), strict=True):
        for curve in curves:
            axes.plot(curve.x, curve.y, marker="o", label=curve.name)
        axes.set(title=title, xlabel=curves[0].axis)
        if curves[0].percent:
            axes.yaxis.set_major_formatter(PercentFormatter(1.0))
        if len(curves) > 1:
            axes.legend(fontsize=8)
    for level in levels:
        axes.axhline(level, color="gray", linestyle=":")
    plt.show()
