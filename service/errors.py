"""Failures that a person can put right."""


class UserError(Exception):
    """Its message names the thing, the cause and the next step, and is shown as it is."""


class NotFoundError(UserError):
    """The study, lesion or other thing that was named doesn't exist."""


class ConflictError(UserError):
    """Someone else changed the thing first."""
