import pytest

from snakemake_executor_plugin_gpuslurm.slurm.constraints import parse_features, satisfies_constraint


@pytest.mark.parametrize(
    ("constraint", "expected"),
    [
        ("", True),
        ("a&GPU_MEM:80GB", True),
        ("a,x", False),
        ("x|a", True),
        ("a|x&y", False),
        ("(x&y)|(a&GPU_MEM:80GB)", True),
        ("[x|y]&a", False),
        ("[a*2&x*1]", True),
    ],
)
def test_constraints_are_evaluated_from_left_to_right(constraint, expected):
    assert satisfies_constraint({"a", "GPU_MEM:80GB"}, constraint) == expected


def test_counts_are_not_features():
    assert parse_features("[(a&b)*2&cc9.0*1]") == {"a", "b", "cc9.0"}
