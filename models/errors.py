"""The failure that a user can put right."""


class ModelError(Exception):
    """Weights, a device or a data set that can't be used. The message gives the next step."""
