"""The Slurm calls that the dispatcher and the worker make. Tests inject a simulation in its place."""

from . import client, jobs, nodes


class SlurmBackend:
    submit_job = staticmethod(jobs.submit_job)
    query_jobs = staticmethod(jobs.query_jobs)
    query_past_states = staticmethod(jobs.query_past_states)
    has_queued_jobs = staticmethod(jobs.has_queued_jobs)
    cancel_jobs = staticmethod(jobs.cancel_jobs)
    read_nodes = staticmethod(nodes.read_nodes)
    kill_clients = staticmethod(client.kill_clients)
