"""The web from both ends, and what stands behind a site."""

from lab import servers
from lab.benign import clients, programs
from lab.benign.sockets import check
from lab.site import PAGES
from lab.stage import Actor, Stage


def _visit(actor: Actor, sites: list[str], port: int, connections: int) -> None:
    clients.browse(actor, actor.rng.sample(sites, min(len(sites), 5)), port, connections)


def _read(actor: Actor, sites: list[str], port: int) -> None:
    path = actor.rng.choice(PAGES) if actor.rng.random() < 0.85 else "/robots.txt"  # which is missing
    clients.fetch(actor, actor.rng.choice(sites), port, [path], 300, idle=actor.rng.choice([0, 0, 0.2, 5]))


def browsing(stage: Stage) -> None:
    """Browsers with parallel connections, an office behind one address, crawlers and bulk transfers."""
    web = stage.subnet(200)
    servers.web(web)
    sites = list(web.addresses)
    for desk in stage.subnet(5).each():
        stage.randomly(35, desk, _visit, sites[:100], 443, stage.rng.choice([6, 12, 20]))
    for desk, site in zip(stage.subnet(3).each(), sites[100:], strict=False):
        stage.randomly(15, desk, _visit, [site], 80, 6)
    stage.randomly(4, stage.subnet(), _visit, sites[:100], 443, 10)
    stage.randomly(0.8, stage.subnet(), _read, sites[110:190], 80)
    stage.every(1, stage.subnet(), _read, [sites[190]], 443)
    for site, options in zip(
        sites[191:],
        ("-l 2 --no-http-keep-alive -w 0.5 --random-wait", "-l 3 --no-http-keep-alive -w 0.1", "-l 2 -w 1"),
        strict=False,
    ):
        stage.at(stage.rng.uniform(0, 30), stage.subnet(), programs.run, f"wget -q -r {options} {site}")
    for kilobits, port, size in ((200, 443, 900_000), (4000, 80, 1_500_000), (50_000, 443, 2_000_000)):
        mirror, client = stage.subnet(), stage.subnet()
        servers.web(mirror)
        for end in (mirror, client):
            end.throttle(kilobits)
        stage.at(5, client, clients.fetch, mirror.address, port, [f"/api?bytes={size}"])
        stage.at(60, client, clients.fetch, mirror.address, port, ["/api"], body=bytes(size // 3))


def busy_sites(stage: Stage) -> None:
    """Web and TLS servers with hundreds of clients, a login page, and a proxy without keep-alive."""
    front, applications = stage.subnet(), stage.subnet(2)
    servers.application(applications)
    servers.web(front, back_ends=[f"{address}:8000" for address in applications.addresses])
    crowd = stage.subnet(200)
    stage.randomly(0.3, crowd, clients.call_api, front.address, 443, 900)
    stage.randomly(3, crowd, clients.sign_in, front.address, 443)

    others = stage.subnet(4)
    servers.web(others)
    news, shop, beacons, portal = others.addresses
    stage.randomly(0.2, stage.subnet(250), _read, [news], 80)
    stage.randomly(2, stage.subnet(80), _visit, [shop], 443, 6)
    devices = stage.subnet(150)
    stage.randomly(0.3, devices, clients.fetch, beacons, 80, ["/api?bytes=43"], 200)
    for second in range(0, int(stage.seconds), 100):  # their clocks all strike together
        for device in devices.each():
            stage.at(second + stage.rng.uniform(0, 8), device, clients.call_api, beacons, 80, 60, 300)
    stage.randomly(4, stage.subnet(), clients.sign_in, portal, 443)  # an office behind one address


def back_ends(stage: Stage) -> None:
    """API pollers, long polls, and PostgreSQL and Redis clients that connect for every request."""
    rng = stage.rng
    api = stage.subnet(30)
    servers.web(api)
    servers.application(api, 8080)
    services, callers = iter(api.addresses), iter(stage.subnet(40).each())
    for interval, port in ((0.5, 8080), (1, 443), (1, 80), (2, 443), (3, 8080), (5, 80), (10, 443)):
        status = [f"/api?bytes={rng.randint(20, 1500)}&wait={rng.uniform(0, 0.2):.2f}"]
        body = rng.choice([None, bytes(rng.randint(30, 600))])
        stage.every(interval, next(callers), clients.fetch, next(services), port, status, body=body)
    for interval, port, reply, upload in ((0.15, 8080, 400, 0), (0.5, 80, 60, 700), (0.7, 443, 1500, 200)):
        stage.randomly(interval, next(callers), clients.call_api, next(services), port, reply, upload)
    for waiting, port in ((stage.subnet(40), 443), (next(callers), 80), (next(callers), 8080)):
        stage.randomly(1.5, waiting, clients.call_api, next(services), port, 120, wait=rng.choice([10, 18]))
    batch, service = next(callers), next(services)
    for record in range(120):
        stage.at(stage.seconds / 3 + record / 12, batch, clients.call_api, service, 80, 300, 250)

    data = stage.subnet(6)
    servers.postgres(data)
    servers.redis(data)
    for server, (interval, statements) in zip(data.addresses, ((0.4, 2), (1.5, 6), (5, 1)), strict=False):
        stage.randomly(interval, stage.subnet(), clients.query, server, statements)
    for server, (interval, workers) in zip(data.addresses[3:], ((0.25, 1), (0.4, 6), (2, 1)), strict=True):
        lines = [b"SET session " + b"v" * rng.randint(20, 400) + b"\r\n", b"GET session\r\n"]
        stage.randomly(interval, stage.subnet(workers), check, server, 6379, lines[rng.randrange(2) :])
