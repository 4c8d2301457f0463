"""Serves the console: on loopback, or elsewhere only with TLS or behind a declared proxy."""

import socket
from ipaddress import ip_address

import uvicorn

from sensor.console.app import LOOPBACK_NAMES, create_app
from sensor.errors import SensorError
from sensor.settings import Settings
from storage.store import Store


class Server:
    """Checks the settings and takes the port at once. `run` then serves until a signal or `stop`."""

    def __init__(self, store: Store, settings: Settings) -> None:
        host = settings.console_host.strip("[]").lower()
        proxies = list(map(str, settings.console_proxies))
        family, address = _resolve(host, settings.console_port)
        names = _names(settings, host, address[0])
        config = uvicorn.Config(
            create_app(store, names, https_only=bool(proxies)),
            ssl_certfile=settings.console_tls_cert,
            ssl_keyfile=settings.console_tls_key,
            proxy_headers=bool(proxies),
            forwarded_allow_ips=proxies,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=5,
        )
        try:
            config.load()
        except OSError as error:
            files = " and ".join(
                map(str, filter(None, (settings.console_tls_cert, settings.console_tls_key)))
            )
            raise SensorError(f"{files} cannot be used for TLS: {error.strerror}") from None
        try:
            self._socket = socket.create_server(address, family=family)
        except OSError as error:
            cause = str(error.strerror).partition(" (")[0]
            raise SensorError(f"cannot listen on {host}, port {settings.console_port}: {cause}") from None
        # Connections inherit this. Without it, each answer waits 40 ms between its head and its body.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._server = uvicorn.Server(config)
        shown = names[0] if ip_address(address[0]).is_unspecified else host
        place = f"{f'[{shown}]' if ':' in shown else shown}:{self._socket.getsockname()[1]}"
        self.url = f"{'https' if settings.console_tls_cert else 'http'}://{place}"

    def run(self) -> None:
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True


def _resolve(host: str, port: int) -> tuple[socket.AddressFamily, tuple[str, int]]:
    try:
        choices = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError):
        raise SensorError(f"{host} is not an address of this machine") from None
    family, *_, address = choices[0]
    return family, (str(address[0]), port)


def _names(settings: Settings, host: str, bound: str) -> list[str]:
    """The host names to answer to, once it is clear that tokens will not cross a network in the clear."""
    address, names = ip_address(bound), [name.strip("[]").lower() for name in settings.console_names]
    if settings.console_tls_key and not settings.console_tls_cert:
        raise SensorError("--tls-key needs --tls-cert")
    if not (address.is_loopback or settings.console_tls_cert or settings.console_proxies):
        raise SensorError(f"{host} is not loopback: give --tls-cert and --tls-key, or declare a --proxy")
    if not names and (address.is_unspecified or settings.console_proxies):
        raise SensorError("say with --name which host name analysts will type")
    for name in names:
        if "/" in name or "*" in name or name.count(":") == 1:
            raise SensorError(f"{name} is not a plain host name: leave out any scheme, port or wildcard")
    return [*names, *([] if address.is_unspecified else [host]), *LOOPBACK_NAMES]
