"""From labelled images to weights that are ready to serve."""
