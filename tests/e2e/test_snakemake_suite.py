"""Snakemake's own tests of an executor."""

import pytest
from snakemake.common import tests

from snakemake_executor_plugin_gpuslurm import ExecutorSettings


class TestWorkflows(tests.TestWorkflowsLocalStorageBase):
    __test__ = True

    @pytest.fixture(autouse=True)
    def set_cluster_environment(self, cluster, monkeypatch):
        for name, value in cluster("platform-r").env.items():
            monkeypatch.setenv(name, value)

    def get_executor(self):
        return "gpuslurm"

    def get_executor_settings(self):
        return ExecutorSettings(site="platform-r")
