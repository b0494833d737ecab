import json
import sys
from dataclasses import dataclass

import pytest

from snakemake_executor_plugin_gpuslurm.cli import main


@dataclass
class CommandResult:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def rows(self):
        return [line.split() for line in self.stdout.splitlines()]


@pytest.fixture
def gpuslurm(monkeypatch, capsys, tmp_path):
    """Return a function that runs gpuslurm in this process, in `tmp_path`, with `variables` set."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.delenv("SBATCH_ACCOUNT", raising=False)

    def run_gpuslurm(*argv, cluster=None, **variables):
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as raised:
            for name, value in ((cluster.env if cluster else {}) | variables).items():
                if name != "XDG_CONFIG_HOME":
                    patch.setenv(name, value)
            patch.setattr(sys, "argv", ["gpuslurm", *map(str, argv)])
            main()
        code, (stdout, stderr) = raised.value.code, capsys.readouterr()
        return (
            CommandResult(1, stdout, code)
            if isinstance(code, str)
            else CommandResult(code or 0, stdout, stderr)
        )

    return run_gpuslurm


@pytest.fixture
def no_clients(monkeypatch):
    def fail_on_call(argv, env):
        raise AssertionError(f"{argv[0]} was called")

    monkeypatch.setattr("snakemake_executor_plugin_gpuslurm.slurm.client._start_client", fail_on_call)
