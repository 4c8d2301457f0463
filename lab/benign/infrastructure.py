"""Names, time, logs and routes: the datagrams that keep a network going."""

from lab import servers
from lab.benign import programs
from lab.benign.sockets import NTP_REQUEST, ask, emit, look_up
from lab.stage import Stage

A, AAAA, HTTPS = 1, 28, 65


def datagram_services(stage: Stage) -> None:
    """Busy resolvers with some dead upstreams, NTP, one-way logs, metrics and voice, and traceroute."""
    for part in (_names, _time, _one_way, _routes):
        part(stage)


def _names(stage: Stage) -> None:
    authorities, dead = stage.subnet(80), stage.subnet(10)
    servers.dns(authorities)
    dead.drop()
    upstreams = authorities.addresses + dead.addresses
    zones = {f"zone{number}.example.test": stage.rng.sample(upstreams, 2) for number in range(70)}
    zones["gone.test"] = [authorities.address]  # where no name exists
    for users, interval, types in ((120, 0.08, [A]), (12, 0.6, [A, AAAA, HTTPS]), (1, 0.25, [A, AAAA])):
        resolver = stage.subnet()
        servers.resolver(resolver, zones)
        stage.randomly(interval, stage.subnet(users), look_up, resolver.address, list(zones), types)
    log_analyser = stage.subnet()
    for line in range(400):
        stage.at(stage.seconds / 2 + line / 40, log_analyser, look_up, authorities.address, ["gone.test"])


def _time(stage: Stage) -> None:
    pool = stage.subnet(12)
    servers.ntp(pool)
    pool.part(10).drop()
    stage.randomly(0.25, stage.subnet(200), ask, pool.address, 123, NTP_REQUEST)
    for client in stage.subnet(4).each():
        for server in stage.rng.sample(pool.addresses[1:], 4):
            stage.every(16, client, ask, server, 123, NTP_REQUEST)


def _one_way(stage: Stage) -> None:
    rng = stage.rng
    collectors = stage.subnet(12)
    collectors.drop()  # on the wire, the same as a collector that reads and never answers
    unused, senders = iter(collectors.addresses), iter(stage.subnet(12).each())
    stage.randomly(0.3, stage.subnet(60), emit, next(unused), 514, 140)
    stage.randomly(2, stage.subnet(20), emit, next(unused), 162, 180, count=2)
    for interval, port, median in ((0.2, 8125, 40), (1, 514, 200), (0.6, 12201, 600)):
        stage.randomly(interval, next(senders), emit, next(unused), port, median)
    for port, median, gap, spread in (
        (514, 160, 0.1, 0.4),
        (2055, 1300, 0.2, 0.1),
        (6343, 900, 1, 0.3),
        (16384, 172, 0.02, 0),
        (5004, 1200, 0.008, 0.1),
    ):
        count = min(int(0.8 * stage.seconds / gap), 2500)
        stage.at(rng.uniform(0, 15), next(senders), emit, next(unused), port, median, count, gap, spread)


def _routes(stage: Stage) -> None:
    path = [stage.subnet()]
    for _ in range(8):
        path.append(stage.subnet(behind=path[-1]))
    path[-1].drop()
    for options, hop in (("", 7), ("", 4), ("-m 15", 8), ("-I", 7), ("-T -p 443", 6), ("-q 1 -N 1", 7)):
        command = f"traceroute -n -w 2 {options} {path[hop].address}"
        stage.every(stage.rng.choice([60, 120]), stage.subnet(), programs.run, command)
