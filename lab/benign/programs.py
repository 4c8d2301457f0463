"""Clients that are real programs. They send from their host's first address."""

import shlex
import time
from collections.abc import Container, Sequence

from lab.benign.clients import passwords
from lab.sandbox import USER
from lab.stage import Actor
from lab.system import LabError

SSH = "ssh -F none -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o PubkeyAuthentication=no"
KEY_EXCHANGES = ("curve25519-sha256", "ecdh-sha2-nistp256", "sntrup761x25519-sha512@openssh.com")
WRONG_SSH_PASSWORD = 5  # sshpass's exit status
UNANSWERED = (0, 1)  # how ping and Net-SNMP exit when the peer may be dead


def run(actor: Actor, command: str, exits: Container[int] = (0,)) -> None:
    """Run a command line in an empty folder, and fail on an unexpected exit status."""
    done = actor.host.run("env", f"--chdir={actor.host.folder()}", *shlex.split(command), seconds=120)
    if done.returncode not in exits:
        raise LabError(f"{command} ended with status {done.returncode}: {done.stderr.strip()}")


def ssh(actor: Actor, server: str, commands: Sequence[str], slips: float = 0) -> None:
    """Log in once for each remote command."""
    client = f"{SSH} -o KexAlgorithms={actor.rng.choice(KEY_EXCHANGES)} {USER}@{server}"
    for command in commands:
        *mistakes, password = passwords(actor.rng, slips)
        for mistake in mistakes:
            run(actor, f"sshpass -p {mistake} {client} true", [WRONG_SSH_PASSWORD])
            time.sleep(actor.rng.uniform(1, 4))
        run(actor, f"sshpass -p {password} {client} {shlex.quote(command)}")


def smb(actor: Actor, server: str, slips: float = 0) -> None:
    """Log in to the share, and list or fetch something."""
    errand = actor.rng.choice(["ls page1*", "get index.html", "get asset3.png; get page7.html", "pwd"])
    *mistakes, password = passwords(actor.rng, slips)
    for mistake in mistakes:
        run(actor, f"smbclient //{server}/files -U {USER}%{mistake} -c pwd", [1])
        time.sleep(actor.rng.uniform(2, 5))
    run(actor, f"smbclient //{server}/files -U {USER}%{password} -c '{errand}'")


def ping(actor: Actor, server: str, count: int) -> None:
    """A few echo requests."""
    run(actor, f"ping -n -q -c {count} -i 0.5 -W 1 {server}", UNANSWERED)


def snmp(actor: Actor, server: str, tool: str, subtree: str) -> None:
    """Read part of an agent's MIB-2."""
    command = f"{tool} -m '' -v 2c -c lab -r 2 {server} 1.3.6.1.2.1.{subtree}"
    run(actor, f"env SNMP_PERSISTENT_DIR={actor.host.scratch}/snmp {command}", UNANSWERED)
