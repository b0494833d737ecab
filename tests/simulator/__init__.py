"""A simulated Slurm, file system and workflow around the real dispatcher, on a virtual clock."""
