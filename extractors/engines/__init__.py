"""The engines. Each only delivers batches of frames."""
