"""The controller's side: submits tasks to Slurm through the spool, and tracks them to their end."""
