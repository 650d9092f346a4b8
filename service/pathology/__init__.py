"""Read and match laboratory files."""
