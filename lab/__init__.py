"""The project's own test network, and the traffic that is recorded on it. Not shipped in the wheel."""
