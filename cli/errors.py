"""The error that a command raises when it cannot do its job."""


class CommandError(Exception):
    """`main` prints the message with no traceback and exits with code 2."""
