from types import SimpleNamespace

import pytest
from placement.helpers import place_resources

from snakemake_executor_plugin_gpuslurm.snakemake_adapter import sharing_hints


class FakeJob:
    def __init__(self, resources):
        self.resources = resources | {"_nodes": 1}


@pytest.mark.parametrize(
    ("resources", "limits", "expected"),
    [
        ({"gpus": 1}, {"_nodes": 1}, "Rule work: 7 of the 8 GPUs billed for each node will idle"),
        ({"gpus": 1, "reuse_allocation": True}, {"_nodes": 2}, "Pass at least --jobs 8,"),
        ({"gpus": 2, "reuse_allocation": True}, {"gpus": 4}, "Pass at least --resources gpus=8,"),
        ({"gpus": 1, "reuse_allocation": True}, {"_nodes": 8, "gpu": 1}, "Up to 8 jobs share a node."),
    ],
)
def test_last_hint_on_a_whole_node(monkeypatch, resources, limits, expected):
    monkeypatch.setattr(sharing_hints, "format_label", lambda job: "Rule work")
    decision = place_resources("lumi", slurm_partition="standard-g", runtime=5, **resources)
    workflow = SimpleNamespace(
        global_resources={name: SimpleNamespace(value=n) for name, n in limits.items()}
    )
    hints = sharing_hints.describe_rule_sharing(workflow, {FakeJob(resources): decision for _ in range(20)})
    assert expected in list(hints)[-1]
