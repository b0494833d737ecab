"""On a sandbox cluster, the JSON output, `init` files and usage records match those of commit 93cb868."""

import sys
from pathlib import Path

import pytest

from .cases import SLURM_CASES, collect_result, populate_directory, run_in_sandbox
from .comparison import assert_matches_release


@pytest.mark.slurm
@pytest.mark.parametrize("case_name", SLURM_CASES)
def test_output_matches_release(case_name, tmp_path):
    populate_directory(tmp_path)
    process = run_in_sandbox(Path(sys.executable).with_name("gpuslurm"), SLURM_CASES[case_name], tmp_path)
    print(process.stderr)  # Shown by pytest on failure.
    assert_matches_release(case_name, collect_result(process, tmp_path))
