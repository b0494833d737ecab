"""Extends Snakemake's check for incomplete outputs to the jobs downstream of a checkpoint."""

from typing import Any

from .patches import declare_patch


@declare_patch("snakemake.workflow:Workflow._build_dag(self)")
def extend_incomplete_check(build_dag: Any, workflow: Any) -> None:
    """Snakemake checks before it adds a checkpoint's jobs, and so accepts a killed job's partial output."""
    with recheck_incomplete_outputs.apply():  # Afterwards, this run's own jobs are incomplete.
        build_dag(workflow)


@declare_patch(
    "async snakemake.dag:DAG.update_needrun(self, create_inventory)",
    "async snakemake.dag:DAG.check_incomplete(self)",
)
async def recheck_incomplete_outputs(update_needrun: Any, dag: Any, create_inventory: bool = False) -> None:
    """While the DAG is built, each update may add jobs whose outputs are incomplete."""
    if not create_inventory:  # The first update follows Snakemake's own check.
        await dag.check_incomplete()
    await update_needrun(dag, create_inventory)
