"""One Snakefile on the four core sites, and the messages for requests that they reject."""

from dataclasses import replace

import pytest
from workflows import make_single_rule_snakefile

from snakemake_executor_plugin_gpuslurm.discovery.load import load_site
from snakemake_executor_plugin_gpuslurm.sandbox.layout import build_layout

PORTABLE = """
    rule all:
        input: "cpu", "any", "large", "multi_node"
    rule cpu:
        output: "cpu"
        threads: 3
        resources: mem="6GB", runtime=30
        shell: "RECORD"
    rule any:
        output: "any"
        resources: gpus=1, runtime="3h"
        shell: "RECORD"
    rule large:
        output: "large"
        resources: gpus=2, gpumem="44GB", runtime="90m"
        shell: "RECORD"
    rule multi_node:
        output: "multi_node"
        threads: 2
        resources: gpus=4, nodes=2, tasks=4, mpi="srun", runtime=30
        shell:
            "echo once >> starts; {resources.mpi} bash -c "
            "'echo $SLURMD_NODENAME $SLURM_CPUS_PER_TASK $CUDA_VISIBLE_DEVICES "
            "${{APPTAINERENV_CUDA_VISIBLE_DEVICES:-unset}}' > {output}"
"""


@pytest.mark.parametrize(
    ("site", "large_gpu_types", "cuda"),
    [
        ("platform-r", ("l40s", "h200"), "12.8.2"),
        ("hazel", ("l40", "h100", "h200"), "12.2"),
        ("euler", ("80gb",), "12.8.0"),
        ("monarch", ("a40",), "default"),
    ],
)
def test_one_snakefile_runs_on_each_site(cluster, make_workflow, site, large_gpu_types, cuda):
    workflow = make_workflow(cluster(site), PORTABLE)
    workflow.run()
    cpu, any_gpu, large = map(workflow.read_variables, ("cpu", "any", "large"))
    assert "SANDBOX_MODULE_CUDA" not in cpu
    assert int(cpu["NumCPUs"]) >= 3
    assert any_gpu["SANDBOX_MODULE_CUDA"] == large["SANDBOX_MODULE_CUDA"] == cuda
    assert len(large["CUDA_VISIBLE_DEVICES"].split(",")) == 2
    assert any(gpu_type in large["SLURMD_NODENAME"].lower() for gpu_type in large_gpu_types)
    if site == "hazel":
        assert (large["QOS"], any_gpu["QOS"]) == ("short_gpu", "normal")
    tasks = [line.split() for line in workflow.read_lines("multi_node")]
    assert workflow.read_lines("starts") == ["once"]
    assert (len(tasks), len({node for node, *_ in tasks})) == (4, 2)
    assert {
        (cpus, devices.count(","), container_devices) for _, cpus, devices, container_devices in tasks
    } == {("2", 1, "unset")}


UNPLACEABLE = """
    rule fold:
        input: "first"
        output: "last"
        resources: gpus=4, gpumem="200GB"
        shell: "touch {output}"
    rule first:
        output: "first"
        shell: "touch {output}"
"""


def test_an_unplaceable_last_rule_stops_the_run_before_any_submission(cluster, make_workflow):
    workflow = make_workflow(cluster("hazel"), UNPLACEABLE)
    output = workflow.run(status=1)
    assert "Rule fold asks for 4 GPUs with at least 200 GB each, which hazel does not have." in output
    assert "Lower gpumem to 141GB or less." in output
    assert not workflow.list_calls("sbatch")


def test_under_keep_going_the_other_jobs_run(cluster, make_workflow):
    workflow = make_workflow(cluster("hazel"), UNPLACEABLE)
    assert "Lower gpumem" in workflow.run("--keep-going", status=1)
    assert (workflow.directory / "first").exists()
    assert len(workflow.list_calls("sbatch")) == 1


def test_a_request_that_depends_on_an_input_is_placed_when_that_exists(cluster, make_workflow):
    workflow = make_workflow(
        cluster("platform-r"),
        """
        rule second:
            input: "count"
            output: "out"
            resources: gpus=lambda wildcards, input: int(open(input[0]).read())
            shell: "RECORD"
        rule first:
            output: "count"
            shell: "echo 3 > {output}"
        """,
    )
    workflow.run()
    assert workflow.read_variables("out")["CUDA_VISIBLE_DEVICES"].count(",") == 2


def test_a_rejected_gpu_job_reports_slurms_message_the_flags_and_the_sites_hint(cluster, make_workflow):
    workflow = make_workflow(
        cluster("euler"), make_single_rule_snakefile('gpu_model="v100", slurm_extra="--licenses=none"')
    )
    output = workflow.run(status=1)
    assert "Invalid license specification" in output
    assert "--gpus=v100:1" in output
    assert "shareholders only" in output


def test_immediate_submit_is_rejected(cluster, make_workflow):
    workflow = make_workflow(cluster("platform-r"), make_single_rule_snakefile())
    assert "does not work with --immediate-submit" in workflow.run("--immediate-submit", "--notemp", status=1)


@pytest.mark.parametrize(("private_data", "entity"), [("nodes", "node"), ("partitions", "partition")])
def test_a_named_site_works_where_private_data_hides_the_layout(cluster, make_workflow, private_data, entity):
    layout = replace(build_layout(load_site("hazel")), conf=[f"PrivateData={private_data}"])
    workflow = make_workflow(
        cluster(layout), make_single_rule_snakefile('gpumem="60GB", runtime=10', "RECORD")
    )
    # PrivateData does not apply to a sandbox's user, who is an operator. Other users get this error.
    denial = f"echo 'slurm_load_{entity} error: Access/permission denied' >&2; exit 1"
    workflow.install_shim("scontrol", f'if [[ "$*" == *"show {entity}" ]]; then {denial}; fi')
    assert "cannot be discovered" in workflow.run(status=1)
    assert "used as written" in workflow.run("--gpuslurm-site=hazel")
    assert workflow.read_variables("out")["SLURMD_NODENAME"].startswith("h100")
