"""Measures the path that serves, on labelled images."""
