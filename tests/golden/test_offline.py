"""Without Slurm, `gpuslurm` reads the files of commit 93cb868 and prints what that commit printed."""

import os
import shlex
import sys
from contextlib import chdir
from pathlib import Path
from subprocess import CompletedProcess
from unittest.mock import patch

import pytest

from snakemake_executor_plugin_gpuslurm.cli import main

from .cases import OFFLINE_CASES, build_environment, collect_result, populate_directory, run_offline
from .comparison import assert_matches_release


def run_in_process(arguments, directory, capsys):
    """Equivalent to `run_offline`, without the interpreter's startup time."""
    argv = ["gpuslurm", *shlex.split(arguments)]
    with (
        chdir(directory),
        patch.dict(os.environ, build_environment(directory), clear=True),
        patch.object(sys, "argv", argv),
        patch.object(sys, "excepthook", sys.excepthook),  # Typer replaces it.
        pytest.raises(SystemExit) as raised,
    ):
        main()
    stdout, stderr = capsys.readouterr()
    if isinstance(code := raised.value.code, str):
        return CompletedProcess(argv, 1, stdout, f"{stderr}{code}\n")
    return CompletedProcess(argv, code or 0, stdout, stderr)


@pytest.mark.parametrize("case_name", OFFLINE_CASES)
def test_output_matches_release(case_name, tmp_path, capsys):
    populate_directory(tmp_path)
    arguments = OFFLINE_CASES[case_name]
    if arguments.startswith("plan "):  # Loading a Snakefile changes Snakemake's global state.
        process = run_offline(Path(sys.executable).with_name("gpuslurm"), arguments, tmp_path)
    else:
        process = run_in_process(arguments, tmp_path, capsys)
    assert_matches_release(case_name, collect_result(process, tmp_path))
