"""The one error that this package expects its callers to show."""


class CertifierError(ValueError):
    """A bad model, setting or data set. The message is one line, ready for a user."""
