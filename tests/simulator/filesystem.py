"""The faults of NFS, injected around a real spool."""

import errno
import os
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

from snakemake_executor_plugin_gpuslurm.protocol import filesystem
from snakemake_executor_plugin_gpuslurm.protocol.lease import LeaseLost
from snakemake_executor_plugin_gpuslurm.protocol.spool import Spool


class SimulatedNfs:
    def __init__(self, clock, rng):
        self.clock, self.rng = clock, rng
        self.rename_fault_rate = self.omission_rate = self.output_delay = 0
        self.stale_end_time = self.error_end_time = self.full_end_time = 0
        self.expected_error = "No space left"
        self.lease_states = {}
        """For each run: "held", "expired" or "released"."""

    @contextmanager
    def install(self):
        faulty_os = SimpleNamespace(**vars(os) | {"rename": self._rename_file})
        with patch.multiple(filesystem, os=faulty_os, time=SimpleNamespace(sleep=lambda _: None)):
            yield

    def _rename_file(self, source, target):
        is_faulty = self.rng.random() < self.rename_fault_rate
        if not is_faulty or self.rng.random() < 0.5:
            os.rename(source, target)
            code = self.rng.choice([errno.ESTALE, errno.ENOENT]) if is_faulty else None
        else:
            code = errno.ESTALE
        if code:
            raise OSError(code, os.strerror(code))


class ControllerSpool(Spool):
    """As the login node sees it. is_outdated says that the last listing was stale or incomplete."""

    def __init__(self, root, nfs):
        super().__init__(root)
        self.lease, self._nfs = _SimulatedLease(nfs.lease_states, self.run), nfs
        self._listing, self.is_outdated = [], False

    def list_status(self):
        nfs, self.is_outdated = self._nfs, True
        if nfs.clock.now < nfs.error_end_time:
            raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))
        if nfs.clock.now >= nfs.stale_end_time:
            names = sorted(super().list_status())
            self._listing = [name for name in names if nfs.rng.random() >= nfs.omission_rate]
            self.is_outdated = self._listing != names
        return self._listing

    def list_claims(self):
        return sorted(Spool(self.root).list_claims())

    def publish_task(self, *args):
        if self._nfs.clock.now < self._nfs.full_end_time:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        super().publish_task(*args)


class _SimulatedLease:
    """Every simulated controller has the same process id and wall clock, so Lease cannot tell them apart."""

    def __init__(self, states, run):
        self._states, self._run = states, run

    def acquire(self):
        self._states[self._run] = "held"

    def renew(self):
        if self._states[self._run] == "released":
            raise LeaseLost("Another run has taken over.")

    def release(self):
        self._states[self._run] = "released"

    def is_held(self):
        return self._states[self._run] == "held"

    def take_over(self, warn):
        if not self.is_held():
            self.release()
        return not self.is_held()
