"""Percentages and counts as text."""

import pytest

from ebm_engine.formatting import format_change, format_count, format_percentage, shorten_text_numbers


@pytest.mark.parametrize(
    ("fraction", "expected", "expected_approximate"),
    [
        (0.0001, "under 0.1%", "under 0.1%"),
        (0.0007, "under 0.1%", "0.1%"),
        (0.04, "4%", "4.0%"),
        (0.372, "37.2%", "37%"),
        (0.9995, "over 99.9%", "100%"),
        (1, "100%", "100%"),
    ],
)
def test_format_percentage_rounds_to_display_precision(fraction, expected, expected_approximate):
    assert format_percentage(fraction) == expected
    assert format_percentage(fraction, is_approximate=True) == expected_approximate


@pytest.mark.parametrize(("count", "expected"), [(0, "0 rows"), (1, "1 row"), (1200, "1,200 rows")])
def test_format_count_pluralizes_noun(count, expected):
    assert format_count(count, "row") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("crea from 1.149902345 to under 2.24975586", "crea from 1.15 to under 2.25"),
        ("x from 1.14990234 to under 1.14992234", "x from 1.1499 to under 1.14992"),
        ("Shift by -3.6500000000000004 (x under 120000.25)", "Shift by -3.65 (x under 120000.25)"),
        (
            "code is '1.23456789'; v1.23456789 from 7.125 up",
            "code is '1.23456789'; v1.23456789 from 7.125 up",
        ),
    ],
)
def test_shorten_text_numbers_keeps_labels_and_differences(text, expected):
    assert shorten_text_numbers(text) == expected


@pytest.mark.parametrize(
    ("change", "expected"), [(-1.23636e-17, "0.00"), (-0.0, "0.00"), (-0.00042, "-0.0004"), (1.234, "+1.23")]
)
def test_format_change_hides_only_floating_point_error(change, expected):
    assert format_change(change, 2) == expected
