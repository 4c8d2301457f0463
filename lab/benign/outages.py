"""Honest clients whose peers are not there."""

from itertools import accumulate, takewhile

from lab import servers
from lab.benign import programs, sockets
from lab.stage import Actor, Stage

TCP_PORTS = (80, 443, 443, 8080, 5432, 3306, 6379, 5672, 1883, 9092, 445, 22, 25, 389, 9100, 10051)


def retries_and_peers(stage: Stage) -> None:
    """Clients retry dead or refusing services with and without back-off; peers look for peers."""
    _retries(stage)
    _swarm(stage)


def _retries(stage: Stage) -> None:
    rng = stage.rng
    refusing, silent = stage.subnet(40), stage.subnet(40)
    silent.drop()
    down = iter(rng.sample(refusing.addresses + silent.addresses, 80))
    callers = iter(stage.subnet(60).each())
    for port in TCP_PORTS:
        interval = rng.choice([0.5, 1, 1, 2, 3, 5, 10])
        stage.every(interval, next(callers), sockets.check, next(down), port, timeout=rng.choice([1, 3, 10]))
        first, longest, timeout = rng.choice([0.1, 0.5, 1]), rng.choice([5, 15, 30]), rng.choice([2, 5])
        pauses = [min(first * 2**tries, longest) * rng.uniform(0.8, 1.2) for tries in range(40)]
        ends = takewhile(lambda end: end < stage.seconds, accumulate(pause + timeout for pause in pauses))
        stage.at(0, next(callers), sockets.retry, next(down), port, pauses[: len(list(ends))], timeout)
    for workers, port, interval in ((25, 5672, 10), (8, 443, 3)):  # a whole fleet has lost its server
        server = next(down)
        for worker in stage.subnet(workers).each():
            stage.every(interval, worker, sockets.check, server, port, timeout=4)
    caller, brokers = next(callers), [next(down) for _ in range(3)]
    for broker in brokers:
        stage.every(2, caller, sockets.check, broker, 9092)
    for interval in (0.7, 2, 6):
        stage.randomly(interval, next(callers), sockets.look_up, next(down), ["example.test"])
        stage.every(interval * 3, next(callers), sockets.ask, next(down), 123, sockets.NTP_REQUEST)
        stage.randomly(interval, next(callers), sockets.emit, next(down), 514, 150)
    for server in (silent.address, stage.subnet().address):
        stage.at(0, stage.subnet(), programs.ping, server, int(stage.seconds))


def _dial(actor: Actor, peers: list[tuple[str, int]]) -> None:
    piece = f"GET /api?bytes={sockets.size(actor, 500)}&wait={actor.rng.random():.2f} HTTP/1.1\r\n\r\n"
    sockets.check(actor, *actor.rng.choice(peers), [piece.encode()] * actor.rng.randint(1, 4), timeout=5)


def _swarm(stage: Stage) -> None:
    rng = stage.rng
    alive, gone = stage.subnet(90), stage.subnet(60)
    gone.part(20).drop()
    ports = [6881, 51413, *rng.sample(range(10_000, 32_000), 6)]
    for port in ports:
        servers.application(alive, port)
    peers = [(address, rng.choice(ports)) for address in alive.addresses]
    for host, (_, port) in zip(alive.each(), peers, strict=True):
        stage.at(0, host, sockets.answer, port, stage.seconds)
    peers += [(address, rng.choice([*ports, rng.randrange(10_000, 65_000)])) for address in gone.addresses]
    for member, interval in zip(stage.subnet(3).each(), (0.7, 2, 4), strict=True):
        stage.randomly(interval, member, _dial, peers)
        for _ in range(2):
            start = rng.uniform(0, stage.seconds * 0.7)
            stage.at(start, member, sockets.gossip, rng.sample(peers, 70), interval / 10)
