import math

import pytest

from mldiff.toolkit.numbers import count, format_number, format_percent


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (12345678901234567890, "12,345,678,901,234,567,890"),
        (1.0, "1"),
        (-0.0, "-0"),
        (0.373612, "0.3736"),
        (0.9999999, "0.9999999"),
        (1 - 2**-53, "0.9999999999999999"),
        (1.00001, "1.00001"),
        (123456.789, "123,456.8"),
        (1.23456e-9, "1.235e-09"),
        (3.4e38, "3.4e+38"),
        (-math.inf, "-Infinity"),
        (math.nan, "NaN"),
    ],
)
def test_format_number(value, shown):
    assert format_number(value) == shown


@pytest.mark.parametrize(
    ("share", "shown"),
    [(0, "0%"), (1, "100%"), (0.5, "50%"), (0.373612, "37.36%"), (0.9999999, "99.99999%"), (1e-6, "0.0001%")],
)
def test_format_percent(share, shown):
    assert format_percent(share) == shown


def test_the_float_next_to_one_is_not_100_percent():
    assert format_percent(1 - 2**-53).startswith("99.9")


def test_count():
    assert [count(1, "row"), count(1200, "row"), count(0, "match", "matches")] == [
        "1 row",
        "1,200 rows",
        "0 matches",
    ]
