from dataclasses import replace

import pytest
from workflows import Workflow

from snakemake_executor_plugin_gpuslurm.sandbox.layout import Layout, Nodes


@pytest.fixture
def make_workflow(tmp_path):
    """`make_workflow(cluster, snakefile)` returns a `Workflow`, which is closed after the test."""
    workflows = []

    def create_workflow(cluster, snakefile, directory=None, options=()):
        workflows.append(Workflow(cluster, tmp_path / (directory or str(len(workflows))), snakefile, options))
        return workflows[-1]

    yield create_workflow
    for workflow in workflows:
        workflow.close()


@pytest.fixture
def start_small_cluster(cluster):
    """`start_small_cluster(**changes)` returns a cluster for this test only, with two A100s and no site."""
    layout = Layout(nodes=[Nodes("gpu", gres="gpu:a100:2")])
    return lambda **changes: cluster(replace(layout, **changes))
