import pytest

from snakemake_executor_plugin_gpuslurm.model.request import Request
from snakemake_executor_plugin_gpuslurm.snakemake_adapter.reuse_hint import ReuseHint
from snakemake_executor_plugin_gpuslurm.usage.records import Record


def format_hint(request, **queue_and_run_seconds):
    hint = ReuseHint()
    for rule, (queued, elapsed) in queue_and_run_seconds.items():
        times = {"submit_time": 0, "start_time": queued, "end_time": queued + elapsed}
        hint.add_record(Record(run="r", rule=rule, outcome="ok", **times), request)
    return "\n".join(hint.format_lines())


def test_rules_are_listed_by_descending_excess_queue_time():
    text = format_hint(Request(runtime=5), align=(30, 20), train=(30, 900), embed=(60, 1))
    assert text.startswith("Jobs of rules embed, align waited longer than they ran.")
    assert text.endswith("reuse_allocation=True")


def test_hint_includes_runtime_if_a_rule_has_none():
    assert format_hint(Request(), a=(9, 1), b=(9, 1)).endswith("reuse_allocation=True, runtime=MINUTES")


@pytest.mark.parametrize(
    "changes", [{"reuse": False}, {"reuse": True}, {"nodes": 2}, {"signal": ("USR1", 60)}]
)
def test_no_hint_where_reuse_is_declared_or_impossible(changes):
    assert format_hint(Request(runtime=5, **changes), a=(9, 1), b=(9, 1)) == ""


def test_no_hint_for_a_single_job():
    assert format_hint(Request(runtime=5), a=(9, 1)) == ""
