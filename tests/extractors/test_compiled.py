import os
import shutil
import subprocess
import sys
from pathlib import Path

import extractors

ROOT = Path(extractors.__file__).parent.parent
KERNEL = """
from extractors.compiled import kernel
from extractors.constant import ANSWER

@kernel
def answer():
    return ANSWER
"""
ASK = "from extractors.probe import answer; print(answer(), sum(answer.stats.cache_hits.values()))"


def python(*arguments, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | variables
    done = subprocess.run(
        [sys.executable, *arguments], cwd=cwd, env=environment, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_no_damaged_input_is_read_out_of_bounds():
    python("-m", "tests.extractors.fuzz", "400", "0", cwd=ROOT, NUMBA_BOUNDSCHECK="1")


def test_the_cache_works_without_the_package_folder_and_follows_imported_code(tmp_path):
    (package := tmp_path / "extractors").mkdir()
    for name in ("__init__.py", "compiled.py"):
        shutil.copy(ROOT / "extractors" / name, package)
    (package / "__pycache__").touch()  # Unlike a folder's mode, this stops root too.
    (package / "probe.py").write_text(KERNEL)

    def ask(answer, cache):
        (package / "constant.py").write_text(f"ANSWER = {answer}")
        return python("-c", ASK, cwd=tmp_path, XDG_CACHE_HOME=str(cache))

    assert ask(1, tmp_path / "cache") == ["1", "0"]
    assert ask(1, tmp_path / "cache") == ["1", "1"]
    assert ask(2, tmp_path / "cache") == ["2", "0"]
    assert ask(2, package / "probe.py" / "unwritable") == ["2", "0"]


def test_the_profiles_load_without_the_heavy_libraries():
    loaded = python("-c", "import sys, extractors.profiles; print(*sys.modules)", cwd=ROOT)
    assert not {"numba", "polars", "scapy"} & set(loaded)
