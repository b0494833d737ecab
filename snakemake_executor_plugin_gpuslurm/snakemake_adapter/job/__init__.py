"""Runs Snakemake for one job on the compute node. Importing this package must not import Snakemake."""

JOB_MODULE = f"{__name__}.main"
