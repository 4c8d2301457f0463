"""What the commands raise when a user can put it right."""


class SensorError(Exception):
    """A setting or a request cannot be followed. The message is one line."""


class NotFoundError(SensorError):
    """What was asked for is not stored."""
