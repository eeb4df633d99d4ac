"""The error for input that the user can put right."""


class InputError(ValueError):
    """Bad input. The message names the cause and the fix, and the command exits with status 2."""
