"""What the store raises when a user can put it right."""


class StoreError(Exception):
    """The store cannot be used. The message is one line, and holds no password."""
