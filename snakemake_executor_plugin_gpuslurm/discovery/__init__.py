"""Builds a site from the live cluster, and reconciles a site file with it."""
