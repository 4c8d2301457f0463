"""Machines that keep asking other machines whether they are well."""

from functools import partial

from lab import servers
from lab.benign import clients, programs
from lab.benign.sockets import NTP_REQUEST, ask, check, look_up
from lab.host import Host
from lab.stage import Stage

HTTP_CHECK = [b"GET /api HTTP/1.0\r\n\r\n"]
SSH_CHECK = [b"", b"SSH-2.0-check_ssh_2.3.3\r\n"]
CHECKS: tuple[tuple[int, list[bytes]], ...] = (
    (80, []),
    (443, []),
    (8000, []),
    (22, []),
    (6379, []),
    (80, HTTP_CHECK),
    (80, [b"OPTIONS / HTTP/1.0\r\n\r\n"]),
    (8000, [b"GET /api?bytes=15 HTTP/1.1\r\nHost: app\r\nUser-Agent: kube-probe/1.29\r\n\r\n"]),
    (8000, HTTP_CHECK),
    (22, SSH_CHECK),
    (21, [b"", b"QUIT\r\n"]),
    (25, [b"", b"HELO monitor\r\n", b"QUIT\r\n"]),
    (143, [b"", b"a LOGOUT\r\n"]),
    (6379, [b"PING\r\n"]),
)


def _farm(stage: Stage, count: int) -> Host:
    """Addresses that serve everything in CHECKS."""
    farm = stage.subnet(count)
    servers.web(farm)
    for start in (servers.application, servers.ssh, servers.ftp, servers.smtp, servers.mailboxes):
        start(farm)
    servers.redis(farm)
    return farm


def health_checks(stage: Stage) -> None:
    """Load balancers check their back ends every 1 to 10 s by TCP, HTTP, TLS and greetings. Some are down."""
    rng = stage.rng
    healthy = iter(_farm(stage, 150).addresses)
    silent, refusing = stage.subnet(20), stage.subnet(20)
    silent.drop()
    broken = iter(rng.sample(silent.addresses + refusing.addresses, 40))
    balancers = iter(stage.subnet(60).each())
    for port, lines in CHECKS * 2:
        interval, reset = rng.choice([1, 2, 2, 3, 5, 5, 10, 10]), rng.random() < 0.4
        pool = [next(healthy) for _ in range(rng.randint(1, min(interval + 1, 5)))]
        pool += [next(broken)] if rng.random() < 0.3 else []
        for balancer in [next(balancers) for _ in range(2 if interval >= 5 else 1)]:
            for back_end in pool:
                stage.every(interval, balancer, check, back_end, port, lines, min(interval, 3), reset)
    for interval in (2, 5, 10):
        stage.every(interval, next(balancers), clients.fetch, next(healthy), 443, ["/api"])
    watched = next(healthy)
    for region in stage.subnet(16).each():
        stage.every(10, region, check, watched, 80, HTTP_CHECK)


def monitoring(stage: Stage) -> None:
    """Pollers watch tens of hosts, a few of them dead, by ping, SNMP, HTTP metrics and service checks."""
    rng = stage.rng
    farm = _farm(stage, 240)
    for start in (servers.snmp, servers.ntp, servers.dns, partial(servers.application, port=9100)):
        start(farm)
    unwatched = list(farm.addresses)

    def fleet(alive: int, dead: int) -> list[str]:
        down = stage.subnet(dead)
        down.drop()
        return [*(unwatched.pop() for _ in range(alive)), *down.addresses]

    for alive, dead, interval, count in ((36, 4, 60, 3), (14, 1, 20, 1), (5, 2, 10, 2)):
        poller = stage.subnet()
        for server in fleet(alive, dead):
            stage.every(interval, poller, programs.ping, server, count)
    for alive, dead, interval, tool, subtree in (
        (30, 3, 30, "snmpget", "1.3.0"),
        (12, 2, 60, "snmpbulkwalk", "2.2"),
        (6, 1, 30, "snmpwalk", "1.9.1.2"),
    ):
        poller = stage.subnet()
        for server in fleet(alive, dead):
            stage.every(interval, poller, programs.snmp, server, tool, subtree)
    for alive, dead, interval, reply in ((24, 2, 15, 2500), (8, 1, 30, 14000)):
        poller, scrape = stage.subnet(), [f"GET /api?bytes={reply}&wait=0.05 HTTP/1.0\r\n\r\n".encode()]
        for server in fleet(alive, dead):
            stage.every(interval, poller, check, server, 9100, scrape + [b""] * 8, timeout=10)
    poller = stage.subnet()
    for server in fleet(28, 3):
        stage.every(30, poller, check, server, 22, SSH_CHECK, timeout=10)
    for alive, dead, interval in ((22, 2, 60), (8, 1, 20)):
        poller = stage.subnet()
        for server in fleet(alive, dead):
            for port, lines in rng.sample(CHECKS, rng.randint(2, 6)):
                stage.every(interval, poller, check, server, port, lines, timeout=10)
            stage.every(interval, poller, ask, server, 123, NTP_REQUEST)
            stage.every(interval, poller, look_up, server, ["example.test"])
    poller = stage.subnet()  # a cron job, which visits the whole fleet in one go
    for number, server in enumerate(fleet(20, 2)):
        for minute in range(0, int(stage.seconds), 60):
            stage.at(minute + number / 10, poller, check, server, 80, HTTP_CHECK)
