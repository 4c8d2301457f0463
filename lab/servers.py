"""Real servers on a test host. Each answers on all of the host's addresses."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from lab.host import Host
from lab.sandbox import PASSWORD, USER, USER_ID, Sandbox
from lab.system import call


def application(host: Host, port: int = 8000) -> None:
    """The login form and the API of `lab.webapp`, with no web server in front."""
    host.serve(sys.executable, "-I", Path(__file__).with_name("webapp.py"), str(port), PASSWORD, port=port)


def web(host: Host, port: int = 80, tls_port: int = 443, back_ends: Sequence[str] = ()) -> None:
    """nginx with the lab's site. `/login` and `/api` go to `back_ends`, or to a local application."""
    if not back_ends:
        application(host, port + 20000)
    upstreams = " ".join(f"server {back_end};" for back_end in back_ends or [f"127.0.0.1:{port + 20000}"])
    box = Sandbox(host)
    box.add_site()
    box.add_certificate()
    config = box.config("nginx", port=port, tls_port=tls_port, upstreams=upstreams)
    box.serve("nginx", "-e", "stderr", "-c", config, port=tls_port)


def ssh(host: Host, port: int = 22) -> None:
    """OpenSSH with the lab's password account."""
    box = Sandbox(host)
    box.add_account()
    call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", box.folder / "key")
    box.serve("/usr/sbin/sshd", "-D", "-e", "-f", box.config("sshd", port=port), port=port)


def ftp(host: Host, port: int = 21) -> None:
    """vsftpd with the lab's password account, whose home holds the site."""
    box = Sandbox(host)
    box.add_account()
    box.serve("vsftpd", box.config("vsftpd", port=port), port=port)


def dns(host: Host) -> None:
    """dnsmasq, which knows every name under example.test and no other."""
    box = Sandbox(host)
    box.serve("dnsmasq", f"--conf-file={box.config('dnsmasq')}", port=53)


def resolver(host: Host, zones: Mapping[str, Sequence[str]]) -> None:
    """Unbound on the host's first address. It asks the given servers of each zone, and refuses the rest."""
    stubs = [
        f"stub-zone: name: {zone} " + " ".join(f"stub-addr: {server}" for server in servers)
        for zone, servers in zones.items()
    ]
    box = Sandbox(host)
    box.serve("unbound", "-c", box.config("unbound", address=host.address, zones="\n".join(stubs)), port=53)


def smtp(host: Host, port: int = 25) -> None:
    """aiosmtpd, which offers STARTTLS and discards what it accepts."""
    box = Sandbox(host)
    box.add_certificate()
    sink = f"/usr/bin/python3 -m aiosmtpd -n --no-requiretls -c aiosmtpd.handlers.Sink -l 0.0.0.0:{port}"
    keys = ("--tlscert", box.folder / "certificate.pem", "--tlskey", box.folder / "key.pem")
    box.serve(*sink.split(), *keys, port=port)


def mailboxes(host: Host) -> None:
    """Dovecot's IMAP and POP3, with and without TLS, and a few messages for the lab's account."""
    box = Sandbox(host)
    maildir = box.add_account() / "Maildir"
    box.add_certificate()
    (maildir / "new").mkdir(parents=True)
    for number in range(1, 7):
        (maildir / "new" / str(number)).write_text("Subject: notes\n\n" + "A line.\n" * 40 * number**2)
    call("chown", "-R", str(USER_ID), maildir)
    box.serve("dovecot", "-F", "-c", box.config("dovecot"), port=993)


def redis(host: Host, port: int = 6379) -> None:
    """Redis, in memory only."""
    host.serve("redis-server", "--port", str(port), "--save", "", "--protected-mode", "no", port=port)


def postgres(host: Host) -> None:
    """PostgreSQL with an empty cluster that trusts the user `postgres`."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    data = host.folder()
    call("chown", "postgres", data)
    as_postgres = ("setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups")
    call(*as_postgres, programs / "initdb", "--no-sync", data)
    (data / "pg_hba.conf").write_text("host all postgres all trust\n")
    # Memory that is mapped from the data folder goes with it when the server is killed.
    settings = ("-h", "0.0.0.0", "-k", data, "-c", "dynamic_shared_memory_type=mmap")
    host.serve("unshare", "--ipc", *as_postgres, programs / "postgres", "-D", data, *settings, port=5432)


def snmp(host: Host) -> None:
    """Net-SNMP's agent, readable by the community `lab`."""
    box = Sandbox(host)
    agent = ("snmpd", "-f", "-C", "-c", box.config("snmpd"))
    box.serve("env", "MIBS=", "SNMP_PERSISTENT_DIR=/run/snmp", *agent, port=161)


def ntp(host: Host) -> None:
    """chrony, which serves the machine's time and never sets it."""
    box = Sandbox(host)
    box.serve("chronyd", "-d", "-x", "-f", box.config("chrony"), port=123)


def smb(host: Host) -> None:
    """Samba, with the site as the share `files`, for guests and for the lab's account."""
    box = Sandbox(host)
    box.add_account()
    config = box.config("samba")
    box.prepare(f"printf '%s\\n' {PASSWORD} {PASSWORD} | smbpasswd -c {config} -s -a {USER}")
    box.serve("smbd", "--foreground", "--no-process-group", "-s", config, port=445)
