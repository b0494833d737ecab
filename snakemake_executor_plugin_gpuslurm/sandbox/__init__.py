"""A private Slurm cluster, with real daemons, that emulates a site."""
