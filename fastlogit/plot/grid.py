"""A grid of rows over two columns of a data set, on which to evaluate a model."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
from matplotlib.axes import Axes

from ..datasets.sampling import draw_spaced_indices
from ..matrices import Array
from ..validation.labels import encode_labels
from ..validation.matrix import as_matrix, check_values, find_column, get_column_names
from .axes import add_to_legend, escape_text, get_colour, get_or_create_axes

GRID_SIZE = 250
MAX_POINTS = 3000
MAX_BLOCK_VALUES = 2**22  # the size of one block of the grid's rows


class PredictionGrid:
    """A grid over two ``columns`` of ``X``, with the others at their medians."""

    def __init__(self, X: Any, columns: Sequence[Any] | None, ax: Axes | None) -> None:
        matrix, self.names = as_matrix(X)
        self.n, d = matrix.shape
        if (d if columns is None else len(columns)) != 2:
            raise ValueError(
                f"X has {d} columns; choose two with columns=(first, second)"
            )
        self.column_indices = [
            find_column(c, "columns", self.names, d) for c in columns or (0, 1)
        ]
        self.plotted_rows = draw_spaced_indices(self.n, min(self.n, MAX_POINTS))
        check_values(matrix, self.names)
        self.rows = matrix.take_rows(self.plotted_rows)
        self.frame_library = None if self.names is None else nw.get_native_namespace(X)

        low = self.rows[:, self.column_indices].min(axis=0)
        high = self.rows[:, self.column_indices].max(axis=0)
        margin = np.where(high > low, 0.08 * (high - low), 0.5)
        low, high = low - margin, high + margin
        if ax is not None and not ax.get_autoscale_on():  # the caller chose the view
            low, high = np.transpose([ax.get_xlim(), ax.get_ylim()])
        self.x, self.y = np.linspace(low, high, GRID_SIZE).T
        self.ax = get_or_create_axes(ax)
        self.ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
        labels = get_column_names(self.names, d)
        self.ax.set(
            xlabel=escape_text(labels[self.column_indices[0]]),
            ylabel=escape_text(labels[self.column_indices[1]]),
        )

    def evaluate(self, method: Any) -> Array:
        """Return a model's ``method`` on the grid: (outputs, GRID_SIZE, GRID_SIZE)."""
        points = np.stack(np.meshgrid(self.x, self.y), axis=-1).reshape(-1, 2)
        try:
            return self._evaluate_points(points, method)
        except ValueError:  # the model takes only counts, say, or positive values
            observed = self.rows[:, self.column_indices]
            points = np.where((observed % 1).any(axis=0), points, points.round())
            return self._evaluate_points(
                points.clip(observed.min(axis=0), observed.max(axis=0)), method
            )

    def _evaluate_points(self, points: Array, method: Any) -> Array:
        """Implement `evaluate` at ``points``, one block of rows at a time."""
        medians = np.sort(self.rows, axis=0)[len(self.rows) // 2]
        results = []
        for block in np.array_split(
            points, 1 + len(points) * len(medians) // MAX_BLOCK_VALUES
        ):
            rows = np.tile(medians, (len(block), 1))
            rows[:, self.column_indices] = block
            results.append(np.asarray(method(self._to_input_type(rows))))
        return np.concatenate(results).T.reshape(-1, GRID_SIZE, GRID_SIZE)

    def _to_input_type(self, rows: Array) -> Any:
        """Return ``rows`` as a frame of the same library as X, if X was a frame."""
        if self.frame_library is None or self.names is None:
            return rows
        columns: dict[Any, Array] = dict(zip(self.names, rows.T.copy(), strict=True))
        return nw.from_dict(columns, backend=self.frame_library).to_native()

    def scatter(self, y: Any, classes: Array) -> None:
        """Draw the rows, coloured by the index of their label ``y`` in ``classes``."""
        points = self.rows[:, self.column_indices]
        style: dict[str, Any] = {
            "s": 14,
            "linewidths": 0.3,
            "edgecolors": "white",
            "zorder": 2,
        }
        if y is None:
            self.ax.scatter(*points.T, color="grey", **style)
            return
        labels, index = encode_labels(y, self.n)
        order = list(dict.fromkeys(classes.tolist() + labels.tolist()))
        entries = []
        for k, label in enumerate(labels.tolist()):
            class_points = points[index[self.plotted_rows] == k].T
            entries.append(
                (
                    self.ax.scatter(
                        *class_points, color=get_colour(order.index(label)), **style
                    ),
                    label,
                )
            )
        add_to_legend(self.ax, entries)
