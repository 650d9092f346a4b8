"""Everything between the network and the models."""
