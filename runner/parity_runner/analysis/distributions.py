"""The quantiles that intervals are built from."""

from functools import cache

CONFIDENCE = 0.95


@cache
def t_quantile(freedom: float, share: float) -> float:
    """Student's. With infinite degrees of freedom, the normal distribution's."""
    # Importing scipy takes a quarter of a second, and one arm alone never needs it.
    from scipy.special import stdtrit

    return float(stdtrit(freedom, share))
