"""The one error that users see as a sentence, with no traceback."""


class AcuError(Exception):
    """A mistake in the input or the options. The message names the cause and the fix."""
