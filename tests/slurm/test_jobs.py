import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snakemake_executor_plugin_gpuslurm.slurm.client import NoReplyError, SlurmError
from snakemake_executor_plugin_gpuslurm.slurm.errors import describe_submit_limit, is_outage
from snakemake_executor_plugin_gpuslurm.slurm.jobs import JobStatus, parse_job_id, parse_queue
from snakemake_executor_plugin_gpuslurm.slurm.states import (
    TERMINAL_STATES,
    explain_pending_reason,
    explain_permanent_reason,
)

ERROR_PREFIX = "sbatch: error: Batch job submission failed: "
POLICY_ERROR = (
    ERROR_PREFIX + "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
)


@pytest.mark.parametrize(
    "reply", ["41\n", "41;wice\n", "Welcome, 7 nodes are down\n41\nBye", "Submitted batch job 41\n", "41\r\n"]
)
def test_the_job_id_and_cluster_are_parsed_from_sbatchs_reply(reply):
    assert parse_job_id(reply) == ("41", "wice" if "wice" in reply else None)


@pytest.mark.parametrize("reply", ["", "Welcome", "5000\n41\n"])
def test_a_missing_or_ambiguous_job_id_raises_no_reply_error(reply):
    with pytest.raises(NoReplyError):
        parse_job_id(reply)


def test_squeue_rows_are_keyed_by_allocation_id():
    text = (
        "CLUSTER: wice\n"
        "@gpuslurm@7_2|PENDING|a,b||ReqNodeNotAvail, UnavailableNodes:n[1-2]|/w/gpuslurm-run_1-0.sh\n"
        "@gpuslurm@8|EXPEDITING|gpu|n1|None|/w/gpuslurm-run_1-1.sh\n"
        "@gpuslurm@9|RUNNING|gpu|n1|None|(null)\n"
    )
    assert parse_queue(text) == {
        "run_1-0_2": JobStatus("7_2", "PENDING", "a,b", "", "ReqNodeNotAvail, UnavailableNodes:n[1-2]"),
        "run_1-1_0": JobStatus("8", "EXPEDITING", "gpu", "n1", "None"),
    }


@settings(derandomize=True, deadline=None)
@given(directory=st.text(), other_command=st.text())
def test_no_path_or_other_job_hides_a_row(directory, other_command):
    text = f"@gpuslurm@1|FAILED|p|n|x|{other_command}\n"
    text += f"@gpuslurm@2|RUNNING|p|n|None|/{directory}/gpuslurm-r-0.sh\n"
    assert parse_queue(text)["r-0_0"].state == "RUNNING"


def test_a_directory_named_like_a_batch_script_does_not_hide_a_row():
    assert list(parse_queue("@gpuslurm@2|RUNNING|p|n|None|/gpuslurm-a.sh/gpuslurm-r-0.sh\n")) == ["r-0_0"]


@pytest.mark.parametrize(
    ("text", "expects_outage", "expects_limit"),
    [
        (ERROR_PREFIX + "Socket timed out on send/recv operation", True, False),
        (ERROR_PREFIX + "Zero Bytes were transmitted or received", True, False),
        (ERROR_PREFIX + "Unable to contact slurm controller (connect failure)", True, False),
        (ERROR_PREFIX + "Rate limit exceeded, please retry later", True, False),
        ("sbatch: error: QOSMaxSubmitJobPerUserLimit\n" + POLICY_ERROR, False, True),
        ("sbatch: error: AssocGrpSubmitJobsLimit\n" + POLICY_ERROR, False, True),
        ("sbatch: error: MaxSubmitJobsPerAccount\n" + POLICY_ERROR, False, True),
        (ERROR_PREFIX + "MaxJobCount limit reached", False, True),
        ("sbatch: error: QOSMaxWallDurationPerJobLimit\n" + POLICY_ERROR, False, False),
        (ERROR_PREFIX + "Requested node configuration is not available", False, False),
        ("sbatch: error: Name a GPU type and try again\n" + ERROR_PREFIX + "Unspecified error", False, False),
        ("ERROR: set a time limit and try again", False, False),
        ("ERROR: GPUs are temporarily for members only", False, False),
        (ERROR_PREFIX + "Resource temporarily unavailable", True, False),
        (ERROR_PREFIX + "Unable to create job record, try again", False, True),
        ("sbatch: error: Reached jobs per hour limit\n" + ERROR_PREFIX + "Unspecified error", False, True),
        ("FAILED\n [!] ERROR: Too many simultaneous jobs in queue.\n --> Max job limits = 20", False, True),
    ],
)
def test_errors_are_classified_as_outage_or_submit_limit(text, expects_outage, expects_limit):
    assert (is_outage(SlurmError(text)), bool(describe_submit_limit(text))) == (
        expects_outage,
        expects_limit,
    )


@pytest.mark.parametrize(
    "state", ["SUSPENDED", "COMPLETING", "REQUEUE_HOLD", "EXPEDITING", "SPECIAL_EXIT", "?"]
)
def test_transient_and_unknown_states_are_not_terminal(state):
    assert state not in TERMINAL_STATES


@pytest.mark.parametrize(
    ("reason", "is_permanent"),
    [
        ("PartitionTimeLimit", True),
        ("QOSMaxGRESPerJob", True),
        ("QOSMinGRES", True),
        ("AssocMaxWallDurationPerJobLimit", True),
        ("QOSMaxGRESPerUser", False),
        ("QOSMaxJobsPerUserLimit", False),
        ("AssocGrpGRESMinutes", False),
        ("PartitionNodeLimit", False),
        ("SomethingNew", False),
    ],
)
def test_pending_reasons_are_classified_and_explained(reason, is_permanent):
    assert bool(explain_permanent_reason(reason)) == is_permanent
    assert reason in explain_pending_reason(reason)
