"""Rounding that makes stored numbers independent of the order of summation."""


def round_significant(value: float, digits: int = 10) -> float:
    """Round `value` to `digits` significant digits. The later digits depend on the order in which rows were summed."""
    return float(f"{value:.{digits}g}")


def to_count(weight: float) -> int | float:
    """Round a sum of weights, and return it as an `int` if it is an integer."""
    rounded = round_significant(weight, 12)
    return int(rounded) if rounded.is_integer() else rounded
