"""A Snakemake executor for Slurm that turns portable GPU requests into each site's own flags."""

from importlib import import_module

_MODULES = {"Executor": ".executor", "common_settings": ".executor", "ExecutorSettings": ".settings"}


def __getattr__(name: str) -> object:
    """Import name on first use, so that the CLI and the worker start without importing Snakemake."""
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(_MODULES[name], __name__), name)
