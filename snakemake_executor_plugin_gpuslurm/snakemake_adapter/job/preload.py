"""Keeps Snakemake loaded in the worker, so that a job need only be forked."""

import gc
import platform
import sys
from contextlib import suppress
from importlib import import_module

from ...protocol.messages import TaskSpec
from ..patches import PATCHES
from . import lazy_imports
from .snakefile_cache import enable_snakefile_cache


class Preloader:
    def __init__(self) -> None:
        self._initial_modules = set(sys.modules)
        self._is_loaded = self._is_complete = False

    def prepare_job(self, spec: TaskSpec) -> None:
        gc.disable()
        self.import_snakemake(use_stubs=not spec.has_run_block)  # A `run:` block may use any part of it.
        from .main import parse_arguments

        _ = [patch.mismatch for patch in PATCHES.values() if patch.replacement]  # Cached for the forks.
        with suppress(Exception, SystemExit):  # The job raises the same error, and logs it.
            parse_arguments(*spec.arguments)
        gc.freeze()  # The collector would otherwise write to, and so copy, every page in each fork.
        gc.enable()

    def import_snakemake(self, use_stubs: bool) -> None:
        """Import Snakemake. Without use_stubs, this replaces an earlier import that used them."""
        if self._is_complete or (self._is_loaded and use_stubs):
            return
        if use_stubs:
            try:
                lazy_imports.import_with_stubs()
            except Exception as error:  # This Snakemake, or a plugin, needs more than the stubs provide.
                print(f"gpuslurm skips its patch stub_controller_imports: {error!r}", file=sys.stderr)
                use_stubs = False
        if not use_stubs:
            for name in sys.modules.keys() - self._initial_modules:
                if name.startswith(("snakemake", "smart_open")):
                    del sys.modules[name]
        self._is_loaded, self._is_complete = True, not use_stubs
        # Each fork would otherwise repeat these.
        for name in "snakemake.cli", "snakemake.storage", "graphlib", "smart_open", "yte":
            import_module(name)
        platform.platform()
        enable_snakefile_cache()
