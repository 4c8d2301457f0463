"""The failures that a user can put right, each as one line."""

import re

from certifier.errors import CertifierError
from extractors.errors import ExtractionError
from sensor.errors import SensorError
from storage.errors import StoreError

EXPECTED = (CertifierError, ExtractionError, SensorError, StoreError, OSError)

# A database URL that was typed where a file belongs would be repeated in the error.
_PASSWORD = re.compile(r"(?<=password=)\S+|(?<=:)(?!/)(?!password@)\S+(?=@)")


def one_line(error: Exception) -> str:
    line = str(error)
    if isinstance(error, OSError) and error.strerror:
        line = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return _PASSWORD.sub("***", line)
