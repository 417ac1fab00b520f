"""Scorers for models whose predictions need an offset."""

from copy import copy
from functools import partial, update_wrapper
from typing import Any

from sklearn.metrics import get_scorer
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

#: The methods that take ``offset=``. scikit-learn's scorers call them with X alone.
OFFSET_METHODS = (
    "decision_function",
    "predict",
    "predict_log_proba",
    "predict_proba",
    "score",
)


def bind_offset(model: Any, offset: Any) -> Any:
    """Return a shallow copy of ``model`` whose predictions use ``offset``."""
    bound_model = copy(model)
    for name in OFFSET_METHODS:
        if method := getattr(model, name, None):
            bound_method = update_wrapper(partial(method, offset=offset), method)
            setattr(bound_model, name, bound_method)
    return bound_model


class OffsetScorer:
    """A scikit-learn scorer that passes the test rows' ``offset`` to the model.

    It requests ``offset`` from metadata routing, beside what ``scoring`` requests.

    Parameters
    ----------
    scoring : str or callable
        Any of scikit-learn's scorers.

    Examples
    --------
    >>> import fastlogit as fl
    >>> X, y, offset = [[0], [0], [1], [1]], [2, 2, 6, 6], [1, 1, 1, 1]
    >>> model = fl.GLM("poisson").fit(X, y, offset=offset)
    >>> round(fl.OffsetScorer("r2")(model, X, y, offset=offset), 6)
    1.0
    """

    def __init__(self, scoring: Any) -> None:
        self.scoring, self._scorer = scoring, get_scorer(scoring)

    def __repr__(self) -> str:
        return f"OffsetScorer({self.scoring!r})"

    def __call__(
        self, model: Any, X: Any, y: Any, offset: Any = None, **metadata: Any
    ) -> float:
        """Return the score of ``model`` on ``X`` and ``y`` with ``offset``."""
        if offset is not None:
            model = bind_offset(model, offset)
        return self._scorer(model, X, y, **metadata)

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the requests of ``scoring``, and one for ``offset``."""
        request = get_routing_for_object(self._scorer)
        request.score.add_request(param="offset", alias=True)
        return request
