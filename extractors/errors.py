"""The one error that extraction raises for bad input."""


class ExtractionError(Exception):
    """A capture cannot be read or a table cannot be written. The message is one line, ready for a user."""
