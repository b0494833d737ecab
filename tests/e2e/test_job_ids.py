"""With default settings, each Snakemake job is one Slurm job with an id of its own."""

import pytest
from workflows import make_fan_out_snakefile

from snakemake_executor_plugin_gpuslurm.sandbox.layout import Nodes

ONE_GPU = [Nodes("gpu", gres="gpu:a100:1")]
TWO_RULES = """
    rule all:
        input: expand("{kind}/{i}", kind=["first", "second"], i=range(2))
    rule first:
        output: "first/{i}"
        resources: gpus=1, runtime=10
        shell: "sleep 0.5; RECORD"
    rule second:
        output: "second/{i}"
        resources: gpus=1, runtime=10
        shell: "sleep 0.5; RECORD"
"""


def test_each_job_has_its_own_id_name_and_time_limit_and_the_run_suggests_reuse(
    start_small_cluster, make_workflow
):
    workflow = make_workflow(start_small_cluster(nodes=ONE_GPU), TWO_RULES)
    output = workflow.run()
    variables_by_rule = {
        rule: [workflow.read_variables(f"{rule}/{i}") for i in range(2)] for rule in ("first", "second")
    }
    assert len({job["SLURM_JOB_ID"] for jobs in variables_by_rule.values() for job in jobs}) == 4
    for rule, jobs in variables_by_rule.items():
        assert {(job["JobName"], job["TimeLimit"]) for job in jobs} == {(rule, "00:10:00")}
    assert "waited longer than they ran" in output
    assert "    reuse_allocation=True\n" in output


def test_a_rule_declares_reuse_only_for_itself(start_small_cluster, make_workflow):
    workflow = make_workflow(start_small_cluster(nodes=ONE_GPU), TWO_RULES)
    workflow.run("--set-resources", "first:reuse_allocation=True")
    ids = [
        workflow.read_variables(f"{rule}/{i}")["SLURM_JOB_ID"]
        for rule in ("first", "second")
        for i in range(2)
    ]
    assert (ids[0] == ids[1], len(set(ids))) == (True, 3)


def test_holding_a_slurm_job_holds_its_task(start_small_cluster, make_workflow):
    workflow = make_workflow(start_small_cluster(nodes=ONE_GPU), make_fan_out_snakefile(3)).start()
    workflow.wait_until_started()
    workflow.wait_until(lambda: len(workflow.query_jobs("PENDING")) == 2)
    held_job_id = workflow.query_jobs("PENDING")[0]
    workflow.cluster.check_output("scontrol", "hold", held_job_id)
    workflow.release_jobs()
    workflow.wait_until(lambda: workflow.query_jobs() == [held_job_id] and "it is held" in workflow.output)
    assert len(workflow.read_lines("starts")) == 2
    workflow.cluster.check_output("scontrol", "release", held_job_id)
    workflow.wait()


def test_an_array_element_cancels_only_itself_by_its_job_id(start_small_cluster, make_workflow):
    shell = (
        "echo $SLURM_JOB_ID >> ids; WAIT; [ $SLURM_JOB_ID != $(cat target_id) ] || scancel $SLURM_JOB_ID; "
    )
    shell += "until [ -e done ]; do sleep 0.1; done; touch {output}"
    workflow = make_workflow(
        start_small_cluster(nodes=[Nodes("gpu", gres="gpu:a100:8")]), make_fan_out_snakefile(8, shell=shell)
    ).start("--keep-going")
    workflow.wait_until_started(8)
    workflow.wait_until(lambda: not workflow.query_jobs("PENDING"))
    assert len(workflow.list_calls("sbatch")) == 1
    assert not set(workflow.read_lines("ids")) & set(workflow.query_jobs(columns="%F"))
    (workflow.directory / "target_id").write_text(max(workflow.read_lines("ids"), key=int))
    workflow.release_jobs()
    workflow.wait_for_message("it was cancelled")
    (workflow.directory / "done").touch()
    workflow.wait(1)
    assert len(list(workflow.directory.glob("out/*"))) == 7


def test_no_job_gets_the_arrays_id_after_the_user_cancels_the_padding_element(
    start_small_cluster, make_workflow
):
    workflow = make_workflow(
        start_small_cluster(), make_fan_out_snakefile(8, shell="WAIT; echo $SLURM_JOB_ID > {output}")
    ).start()
    workflow.wait_until_started(2)
    workflow.cluster.check_output(
        "scancel", next(job for job in workflow.query_jobs("PENDING") if job.endswith("_8"))
    )
    workflow.release_jobs()
    workflow.wait()
    [array_id] = workflow.list_array_ids()
    assert array_id not in {workflow.read_text(f"out/{i}") for i in range(8)}
    assert len(workflow.read_lines("starts")) == 8


@pytest.mark.parametrize(
    ("count", "resources", "partition"),
    [
        pytest.param(7, "gpus=1", "", id="few jobs"),
        pytest.param(8, "gpus=1", "OverSubscribe=EXCLUSIVE", id="exclusive partition"),
        pytest.param(8, "gpus=1, slurm_extra='--exclusive'", "", id="exclusive job"),
        pytest.param(8, "gpus=2", "", id="all GPUs of a node"),
    ],
)
def test_no_array_where_its_padding_element_costs_too_much(
    start_small_cluster, make_workflow, count, resources, partition
):
    workflow = make_workflow(
        start_small_cluster(partitions={"main": f"Default=YES {partition}"}),
        make_fan_out_snakefile(count, resources),
    ).start()
    workflow.wait_until(lambda: workflow.output.count("goes to Slurm job") == count)
    assert ["--array" in call for call in workflow.list_calls("sbatch")] == [False] * count


def test_jobs_whose_memory_differs_slightly_share_an_array(start_small_cluster, make_workflow):
    resources = "gpus=1, mem_mb=lambda wildcards: 1000 + 25 * int(wildcards.i)"
    workflow = make_workflow(
        start_small_cluster(), make_fan_out_snakefile(10, resources, "echo {resources.mem_mb} > {output}")
    )
    workflow.run()
    [call] = workflow.list_calls("sbatch")
    assert "--mem=1225M" in call.split()
    assert [workflow.read_text(f"out/{index}") for index in (0, 9)] == ["1000", "1225"]
    assert len({record["slurm_job"] for record in workflow.read_usage_records()}) == 10
