"""Runs jobs inside an allocation, on the compute node."""
