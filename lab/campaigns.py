"""Scans, floods and password guessing by well-known tools, from one test host to another.

Every run has a source and a target of its own, so that runs do not share host context.
"""

import shlex
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from http.client import HTTPConnection

from lab import servers
from lab.host import Host
from lab.sandbox import USER
from lab.scenario import Filter, Scenario
from lab.stage import Actor, Stage

SOURCES = "198.18.0.0/16"
NMAP = "nmap -n -Pn --send-ip"
SWEEP = "nmap -n --send-ip --max-retries 1"

Prepare = Callable[[Host], object]


def tool(actor: Actor, command: str, seconds: float) -> None:
    """Run a command line until it ends or its time is up."""
    actor.host.run(*shlex.split(command), seconds=seconds)


def aim(stage: Stage, *runs: tuple[Prepare, str], targets: int = 1) -> None:
    """Run each command against a freshly prepared `{target}`, in a folder that holds `words` and `hosts`."""
    for number, (prepare, command) in enumerate(runs, 1):
        source, target = stage.host(f"198.18.{number}.1"), stage.host(f"10.{number}.0.1", targets)
        prepare(target)
        folder = source.folder()
        (folder / "words").write_text("".join(f"guess{7**n % 10 ** (2 + n % 7)}\n" for n in range(150)))
        (folder / "hosts").write_text("\n".join(target.addresses) + "\n")
        line = f"env --chdir={folder} HOME={folder} {command.format(target=target.address)}"
        start = stage.rng.uniform(0, 10)
        stage.at(start, source, tool, line, stage.seconds - start)


def bare(host: Host) -> None:
    """Every port refuses."""


def office(host: Host) -> None:
    """A few open ports."""
    servers.ssh(host)
    servers.application(host, 80)


def firewalled(host: Host) -> None:
    """One open port, and silence on the rest."""
    servers.application(host, 80)
    host.drop("meta l4proto { udp, icmp }")
    host.drop("tcp dport != 80")


def sparse(host: Host) -> None:
    """Most addresses are silent, and the rest serve SSH and the web."""
    office(host)
    replace(host, addresses=host.addresses[len(host.addresses) // 8 :]).drop()


def crowd_floods(stage: Stage) -> None:
    """SYN and UDP floods from 800 addresses."""
    for number, kind in enumerate([socket.SOCK_STREAM, socket.SOCK_DGRAM], 1):
        sources, target = stage.host(f"198.18.{number * 4}.1", 800), stage.host(f"10.{number}.0.1")
        target.drop()
        stage.randomly(0.01, sources, _one_packet, kind, target.address)


def _one_packet(actor: Actor, kind: int, target: str) -> None:
    with socket.socket(socket.AF_INET, kind) as sender, suppress(BlockingIOError):
        sender.setblocking(False)
        sender.bind((actor.address, 0))
        sender.connect((target, 80))  # for TCP this sends the SYN and raises
        sender.send(bytes(actor.rng.randrange(200, 1400)))


def _hydra(options: str, service: str) -> str:
    return f"hydra -I -l {USER} -P words {options} {{target}} {service}"


_FORM = "'/login:user=^USER^&password=^PASS^:Wrong'"
_SLOW = "slowhttptest -u http://{target}/api -l 70 -p 600"
_SQLMAP = "sqlmap --batch --disable-coloring -u http://{target}/login"


def tcp_scans(stage: Stage) -> None:
    """nmap's TCP port scans, fast and slow, of open and firewalled hosts."""
    aim(
        stage,
        (office, f"{NMAP} -sS --top-ports 600 {{target}}"),
        (office, f"{NMAP} -sT --top-ports 100 {{target}}"),
        (office, f"{NMAP} -sV --top-ports 40 {{target}}"),
        (office, f"{NMAP} -sS --top-ports 70 --scan-delay 1s {{target}}"),
        (bare, f"{NMAP} -sA -p 1-300 --max-rate 20 {{target}}"),
        (bare, f"{NMAP} -sT -p 8000-8400 --max-rate 60 {{target}}"),
        (firewalled, f"{NMAP} -sS --top-ports 200 {{target}}"),
        (firewalled, f"{NMAP} -sT --top-ports 30 {{target}}"),
        (firewalled, f"{NMAP} -sF --top-ports 60 -T2 {{target}}"),
    )


def udp_scans(stage: Stage) -> None:
    """nmap's UDP port scans, of a host that refuses and of one that is silent."""
    aim(
        stage,
        (bare, f"{NMAP} -sU --top-ports 70 {{target}}"),
        (bare, f"{NMAP} -sU -p 1-400 --max-retries 0 --min-rate 100 {{target}}"),
        (firewalled, f"{NMAP} -sU --top-ports 150 {{target}}"),
    )


def sweeps(stage: Stage) -> None:
    """Sweeps of 200 addresses by ICMP, TCP and UDP."""
    aim(
        stage,
        (sparse, f"{SWEEP} -sn -PE -iL hosts"),
        (sparse, "fping -q -r 1 -i 150 -f hosts"),
        (sparse, f"{SWEEP} -Pn -sS -p 22 -iL hosts"),
        (sparse, f"{SWEEP} -Pn -sT -p 445 --max-rate 8 -iL hosts"),
        (sparse, f"{SWEEP} -Pn -sS -p 80,443,3389 -iL hosts"),
        (sparse, f"{SWEEP} -Pn -sU -p 161 -iL hosts"),
        (bare, f"{SWEEP} -Pn -sS -p 23 -iL hosts"),
        targets=200,
    )


def packet_floods(stage: Stage) -> None:
    """hping3's SYN, ACK and UDP floods from one address."""
    aim(
        stage,
        (office, "hping3 -q -S -p 80 -i u1000 -c 2500 {target}"),
        (office, "hping3 -q -S -p 22 -i u20000 -c 800 {target}"),
        (bare, "hping3 -q -S -p 443 -d 120 -i u2000 -c 1500 {target}"),
        (firewalled, "hping3 -q -S -p 8080 -i u5000 -c 1500 {target}"),
        (office, "hping3 -q -A -p 80 -i u2000 -c 1000 {target}"),
        (bare, "hping3 -q --udp -p 53 -i u1000 -c 1500 {target}"),
        (firewalled, "hping3 -q --udp -p 80 -d 1000 -i u3000 -c 1500 {target}"),
    )


def single_flow_floods(stage: Stage) -> None:
    """hping3's ICMP floods, which stay within one flow."""
    aim(
        stage,
        (bare, "hping3 -q --icmp -d 56 -i u300 -c 6000 {target}"),
        (firewalled, "hping3 -q --icmp -d 1200 -i u1000 -c 4000 {target}"),
    )


def web_floods(stage: Stage) -> None:
    """HTTP floods by ab, and slow headers, bodies and reads by slowhttptest."""
    aim(
        stage,
        (servers.web, "ab -q -n 1500 -c 100 http://{target}/missing"),
        (servers.web, f"{_SLOW} -H -c 200 -r 100 -i 10"),
        (servers.web, f"{_SLOW} -H -c 100 -r 10 -i 15"),
        (servers.web, f"{_SLOW} -B -c 150 -r 50 -i 20"),
    )


def ssh_guessing(stage: Stage) -> None:
    """Password guessing over SSH by hydra and medusa."""
    aim(
        stage,
        (servers.ssh, _hydra("-t 4", "ssh")),
        (servers.ssh, _hydra("-t 16", "ssh")),
        (partial(servers.ssh, port=2222), _hydra("-t 8 -s 2222", "ssh")),
        (servers.ssh, f"medusa -h {{target}} -u {USER} -P words -t 5 -M ssh"),
    )


def service_guessing(stage: Stage) -> None:
    """Password guessing over FTP, POP3, IMAP and SMB."""
    aim(
        stage,
        (servers.ftp, _hydra("-t 16", "ftp")),
        (servers.ftp, _hydra("-t 3", "ftp")),
        (servers.ftp, f"medusa -h {{target}} -u {USER} -P words -t 6 -M ftp"),
        (servers.mailboxes, _hydra("-t 16", "pop3")),
        (servers.mailboxes, _hydra("-t 16 -S", "imap")),
        (servers.smb, "medusa -h {target} -U words -p x -t 2 -M smbnt"),
    )


def web_guessing(stage: Stage) -> None:
    """Password guessing on a login form, with and without TLS."""
    aim(
        stage,
        (servers.web, _hydra("-t 16", f"http-post-form {_FORM}")),
        (servers.web, _hydra("-t 2", f"http-post-form {_FORM}")),
        (servers.web, _hydra("-t 8", f"https-post-form {_FORM}")),
    )


def scripted_guessing(stage: Stage) -> None:
    """Password guessing on web forms by a script: a connection for each guess, at 2 to 60 a second."""
    for number in range(1, 13):
        source, target = stage.host(f"198.18.{number}.1"), stage.host(f"10.{number}.0.1")
        servers.application(target, 80)
        page, headers = (round(least * 12 ** stage.rng.random()) for least in (500, 40))
        pace, guesses = 2 * 30 ** stage.rng.random(), stage.rng.randrange(40, 160)
        for guess in range(min(guesses, int(pace * stage.seconds))):
            stage.at(guess / pace, source, _guess, target.address, page, headers, number % 2 * 0.05)


def _guess(actor: Actor, target: str, page: int, headers: int, wait: float) -> None:
    user, password = actor.rng.choice(("admin", "root", USER)), "x" * round(actor.rng.triangular(3, 14, 7))
    with closing(HTTPConnection(target, timeout=10)) as connection:
        query = f"user={user}&password={password}&bytes={page}&wait={wait}"
        connection.request("GET", f"/account?{query}", headers={"Cookie": "c" * headers})
        connection.getresponse().read()


def injection(stage: Stage) -> None:
    """sqlmap's tests of a login form."""
    aim(stage, (servers.web, f"{_SQLMAP} --data user=a&password=b --level 2"))


SCENARIOS = tuple(
    Scenario(
        script.__name__.replace("_", "-"), script, label, Filter(SOURCES, "10.0.0.0/8", "*", "*"), seconds
    )
    for script, label, seconds in (
        (tcp_scans, "Probe", 90),
        (udp_scans, "Probe", 90),
        (sweeps, "Probe", 90),
        (packet_floods, "DoS", 40),
        (single_flow_floods, "DoS", 30),
        (crowd_floods, "DoS", 20),
        (web_floods, "DoS", 90),
        (ssh_guessing, "CredentialAccess", 150),
        (service_guessing, "CredentialAccess", 120),
        (web_guessing, "CredentialAccess", 60),
        (scripted_guessing, "CredentialAccess", 45),
        (injection, "Exploitation", 60),
    )
)
