import pytest


@pytest.fixture
def check(gpuslurm, tmp_path):
    """Return a function that returns the exit status, and the findings as `result subject: detail`."""

    def run_check(text, cluster=None):
        (tmp_path / "lab.yaml").write_text(text)
        result = gpuslurm("check", "lab.yaml", "--json", cluster=cluster)
        return result.status, ["{result} {subject}: {detail}".format(**finding) for finding in result.json]

    return run_check


def test_offline_check_validates_and_reports_untried_routes(check, no_clients):
    status, findings = check("extends: hazel")
    assert (status, [finding.split()[0] for finding in findings]) == (0, ["ok", "untried"])
    assert check("extends: discovered")[0] == 0
    status, [finding] = check("extends: hazel\nacount: x")
    assert (status, finding.startswith("fault"), "Did you mean account?" in finding) == (1, True, True)


def test_valid_site_passes_and_submits_nothing(gpuslurm, cluster):
    result = gpuslurm("check", cluster=cluster("hazel"))
    assert (result.status, {row[0] for row in result.rows[1:]}) == (0, {"ok"})
    assert {"short", "gpu", "cpu", "cpu-long", "cuda", "openmpi"} <= {row[2] for row in result.rows}
    assert cluster("hazel").check_output("squeue", "-h") == ""


@pytest.mark.parametrize(
    ("line", "prefix", "substring"),
    [
        ("modules: {mpi: [nope]}", "fault modules", "nope"),
        ("cuda_modules: [cuda/9.9]", "fault modules", "cuda/9.9"),
        ("routes: {cpu: {flags: --licenses=nope}}", "fault route cpu:", "Invalid license"),
        ("routes: {lab: {partition: nope, cards: all}}", "fault route lab", "partition nope"),
        ("cards: {b200: {}}", "fault card b200", "gone"),
        ("account: nope", "fault route", "account"),
    ],
)
def test_error_is_reported_as_fault(check, cluster, line, prefix, substring):
    status, findings = check(f"extends: hazel\n{line}", cluster=cluster("hazel"))
    assert status == 1
    assert any(finding.startswith(prefix) and substring in finding for finding in findings), findings


def test_drift_exits_0_and_partitions_are_tested_separately(check, cluster):
    text = "extends: hazel\nroutes: {cpu: {partition: [compute, compute_partners, gone], max_mem: 9TB}}"
    status, findings = check(text, cluster=cluster("hazel"))
    assert status == 0
    assert "drift route cpu: max_mem is 512GB, not 9216GB" in findings
    assert any(finding.startswith("drift route cpu: partition is") for finding in findings)
    tested = [finding.split()[3] for finding in findings if finding.startswith("ok route cpu:")]
    assert tested == ["--partition=compute", "--partition=compute_partners"]


def test_site_that_extends_discovered(check, cluster):
    status, findings = check("extends: discovered\nmodules: {gpu: cuda}", cluster=cluster("hazel"))
    assert (status, "ok modules: cuda" in findings) == (0, True), findings
