import os
import re
import resource
import signal

# These identify the job or the shell, or name the private scratch directory.
VOLATILE = (
    r"SLURM_(JOB_?ID|JOB_NAME|TASK_PID|(JOB_)?NODELIST|TOPOLOGY_ADDR|JOB_(START|END)_TIME)|SLURMD_NODENAME"
)
VOLATILE += r"|TMPDIR|TMP|TEMP|TEMPDIR|SHLVL|_"
# Slurm's default. Only cluster-generic's /bin/sh runs `cd`, and drops exported functions.
IGNORED = r"SLURM_EXPORT_ENV|OLDPWD|BASH_FUNC_.*"


def observe_process():
    variables = [
        name if re.fullmatch(VOLATILE, name) else f"{name}={value}"
        for name, value in sorted(os.environ.items())
        if not re.fullmatch(IGNORED, name)
    ]
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    return "\n".join([*variables, os.getcwd(), str(blocked), str(resource.getrlimit(resource.RLIMIT_NOFILE))])


if __name__ == "__main__":
    print(observe_process())
