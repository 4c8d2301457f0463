"""A place for compiled code and the base model, for a user whose home cannot be written."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path


def find_room_for_caches() -> None:
    """Call it before Numba is imported. With nowhere to keep its code, each command would compile it anew."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    nearest = next(filter(os.path.exists, (usual, *usual.parents)))
    if os.access(nearest, os.W_OK):
        return
    with suppress(OSError):
        spare = Path(tempfile.gettempdir(), f"flowcert-{os.geteuid()}")
        spare.mkdir(0o700, exist_ok=True)
        found = spare.lstat()
        # Numba runs what it finds there, so a folder that someone else could fill is not used.
        if found.st_uid == os.geteuid() and found.st_mode == stat.S_IFDIR | 0o700:
            os.environ.setdefault("NUMBA_CACHE_DIR", str(spare / "numba"))
            if not os.path.exists(usual / "huggingface"):  # noqa: PTH110
                os.environ.setdefault("HF_HOME", str(spare / "huggingface"))
