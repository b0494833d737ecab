import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snakemake_executor_plugin_gpuslurm.model import units


@pytest.mark.parametrize(
    ("parse", "value", "texts"),
    [
        (units.parse_gpumem, 40960, ["40GB", "40 GiB", " 40g ", "40", "40Gi", "40960m", "40.0 gb"]),
        (units.parse_gpumem, 11000, ["11000m", "11000 MiB"]),
        (units.parse_gpumem, 512 * 1024, ["512", "0.5T"]),
        (units.parse_duration, 90, ["90", "90m", "1h30m", "1.5 H", "01:30:00", "0-01:30", "1 hour 30 min"]),
        (units.parse_duration, 2880, ["2d", "2-00", "2-00:00:00", "48:00:00"]),
        (units.parse_duration, 1, ["1s", "00:00:59"]),
        (units.parse_version, (12, 10), ["12.10", " 12.10.1"]),
    ],
)
def test_accepted_formats(parse, value, texts):
    assert [parse(text) for text in texts] == [value] * len(texts)


@pytest.mark.parametrize(
    ("parse", "text", "hint"),
    [
        (units.parse_gpumem, "40000", "40000MB"),
        (units.parse_gpumem, "-1GB", "such as 40GB"),
        (units.parse_gpumem, "40,5GB", "such as 40GB"),
        (units.parse_size, "9999999T", "check the unit"),
        (units.parse_duration, "1:30", "02:00:00"),
        (units.parse_duration, "9999w", "check the unit"),
        (units.parse_version, "cuda12", "12.8"),
    ],
)
def test_invalid_values_raise_value_error(parse, text, hint):
    with pytest.raises(ValueError, match=hint):
        parse(text)


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(1, 5_000_000))
def test_format_and_parse_round_trip(number):
    assert units.parse_size(units.format_size(number)) == number
    assert units.parse_duration(units.format_duration(number)) == number
