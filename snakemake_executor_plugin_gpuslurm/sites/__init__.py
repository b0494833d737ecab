"""Loads, merges and validates site files, and detects which bundled site matches the cluster."""
