"""Timings, each beside its peer."""
