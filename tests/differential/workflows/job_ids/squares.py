import os
import sys
from pathlib import Path

cache = Path("cache", os.environ["SLURM_JOB_ID"])
cache.parent.mkdir(exist_ok=True)
if not cache.exists():
    cache.write_text(str(int(sys.argv[1]) ** 2))
print(cache.read_text(), os.environ.get("SLURM_ARRAY_TASK_ID"))
