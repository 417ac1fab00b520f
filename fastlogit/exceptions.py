"""The warnings that estimators give."""


class SeparationWarning(UserWarning):
    """Some columns predict y perfectly, so they have no finite estimate."""


class CollinearityWarning(UserWarning):
    """Earlier columns determine a column, so its coefficient was set to 0."""


class BoundaryWarning(UserWarning):
    """The optimum is on the boundary of the link's domain, where Wald tests fail."""


class UnavailableError(ValueError, AttributeError):
    """A fitted attribute does not exist for this fit.

    As an AttributeError it makes ``hasattr`` False; a method's caller sees a
    ValueError.
    """
