"""Where the base model and the compiled code are kept, and that the hub is left alone once they are there."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile

import pytest

from certifier.classifiers import base_files
from certifier.folder import DEFAULT_MODEL, ModelSpec
from sensor.caches import find_room_for_caches
from tests.certifier.traffic import corpus_in

# Runs commands in turn, and prints their exit statuses and each use of the network, which it also prevents.
WATCHED = """
import contextlib, json, sys
statuses, tries = [], []
def watch(event, details):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        tries.append(f"{sys.argv[1 + len(statuses)]}: {event}{details}")
        raise OSError("no network")
sys.addaudithook(watch)
from sensor.cli import main
for command in sys.argv[1:]:
    try:
        with contextlib.redirect_stdout(sys.stderr):
            main(command.split())
    except SystemExit as end:
        statuses.append(end.code)
print(json.dumps([statuses, tries]))
"""


def watched(folder, *commands):
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "FLOWCERT_"))}
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}", "HF_HOME": str(folder / "hf")}
        command = [sys.executable, "-c", WATCHED, *commands]
        ran = subprocess.run(command, cwd=folder, env=kept | hub, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return *json.loads(ran.stdout), ran.stderr


def test_no_command_uses_the_network_once_the_base_model_is_on_disk(tmp_path):
    statuses, tries, _ = watched(tmp_path, "models export -o offline")
    assert statuses == [1] and tries

    # As the first download leaves the cache: the files under their revision, and no branch that names it.
    base = ModelSpec.read(DEFAULT_MODEL).base
    cached = tmp_path / "hf/hub" / f"models--{base.name.replace('/', '--')}" / "snapshots" / base.revision
    shutil.copytree(base_files.locate(base, DEFAULT_MODEL), cached)
    corpus_in(tmp_path)
    commands = (
        "demo",
        "ingest a-scan.pcap --no-certify",
        "certify",
        "verify",
        "status --check --watch . --listen off",
        "evaluate .",
        "attack a-scan.pcap --flows 1 --mixes 0",
        "tune a-web.pcap -o tuned --steps 1",
        "train . -o trained --steps 1",
        "models export trained -o offline",
        "ingest b-scan.pcap --model offline",
    )
    statuses, tries, said = watched(tmp_path, *commands)
    assert (statuses, tries) == ([0] * len(commands), []), said


def test_a_cache_that_cannot_be_written_is_named_before_the_hub_is_asked(tmp_path):
    (tmp_path / "hf").write_text("a file")
    statuses, tries, said = watched(tmp_path, "models export -o offline")
    assert (statuses, tries, said.count("\n")) == ([1], [], 1)
    assert "set HF_HOME" in said


@pytest.fixture
def spare(tmp_path, monkeypatch):
    """The folder that stands in for a home which cannot be written, not even by root."""
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": str(tmp_path / "home/.cache")})
    monkeypatch.setattr(os, "access", lambda path, _: path != tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / f"flowcert-{os.geteuid()}"


def test_a_user_without_a_home_gets_a_private_cache(spare):
    find_room_for_caches()
    assert [os.environ[name] for name in ("NUMBA_CACHE_DIR", "HF_HOME")] == [
        str(spare / "numba"),
        str(spare / "huggingface"),
    ]
    assert spare.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("planted", ["open to all", "a link"])
def test_no_code_is_taken_from_a_folder_that_others_could_fill(spare, planted):
    (other := spare.with_name("other")).mkdir(0o700)
    if planted == "a link":
        spare.symlink_to(other)
    else:
        other.rename(spare).chmod(0o777)
    find_room_for_caches()
    assert "NUMBA_CACHE_DIR" not in os.environ
