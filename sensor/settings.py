"""Settings, from flags, then FLOWCERT_* variables, then a TOML file."""

import getpass
import os
import re
import tomllib
from contextlib import suppress
from datetime import timedelta
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    ByteSize,
    Field,
    HttpUrl,
    IPvAnyNetwork,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict

from sensor.errors import SensorError
from sensor.text import length

CONFIG_VARIABLE = "FLOWCERT_CONFIG"
DEFAULT_CONFIG = Path("flowcert.toml")
PRIVATE_NETWORKS = tuple(
    ip_network(network)
    for network in (
        *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16", "127.0.0.0/8"),
        *("fc00::/7", "fe80::/10", "::1/128"),
    )
)
_LARGEST_CONFIG = 1 << 20
ANALYST_NAME = r"^\w[\w.@$\\ -]{0,63}$"


def _login_name() -> str:
    """Who runs this, even through sudo. A container may give its user no name."""
    with suppress(KeyError, OSError):
        if re.fullmatch(ANALYST_NAME, name := os.environ.get("SUDO_USER") or getpass.getuser()):
            return name
    return f"uid {os.getuid()}"


def _span(value: object) -> object:
    """Seconds, or a number and its unit: 90s, 15m, 2h, 7d."""
    return (length(value) or length(f"{value}s") or value) if isinstance(value, str) else value


Span = Annotated[timedelta, BeforeValidator(_span), Field(gt=timedelta(0), le=timedelta(days=36_500))]


class Settings(BaseSettings):
    """Everything that an operator can set. docs/commands.md describes each field."""

    model_config = SettingsConfigDict(env_prefix="FLOWCERT_", env_ignore_empty=True, frozen=True)

    db: str = Field("flowcert.db", min_length=1, repr=False)  # A URL may hold a password.
    model: Path | None = None
    sensor: str = Field("default", pattern=r"^[\w.-]+$", max_length=64)
    home_networks: Annotated[tuple[IPvAnyNetwork, ...], NoDecode] = PRIVATE_NETWORKS
    community_seed: int = Field(0, ge=0, le=0xFFFF)
    alpha: float = Field(0.001, gt=0, lt=0.5)
    device: str = "auto"
    ray: str | None = Field(None, pattern=r"^(auto|[^\s/@]+:\d{1,5})$")
    ray_workers: int | None = Field(None, ge=1)
    lease_seconds: float = Field(15, gt=0, le=86_400)
    busy_timeout: float = Field(30, ge=0, le=86_400)

    # The daemon's, which docs/daemon.md describes.
    interface: str | None = None
    engine: Literal["native", "nfstream", "scapy"] = "native"
    bpf: str | None = None
    watch: Path | None = None
    watch_wait: float = Field(5, ge=0, le=3600)
    logs: Annotated[tuple[Path, ...], NoDecode] = ()
    eve: Path | None = None
    eve_update_every: Span = timedelta(minutes=1)
    webhook: HttpUrl | None = Field(None, repr=False)  # Its path is often a secret.
    webhook_token: str | None = Field(None, pattern=r"^[!-~]+$", repr=False)
    webhook_timeout: Span = timedelta(seconds=10)
    certify_every: Span = timedelta(seconds=2)
    certify_cron: str | None = None
    certify_at_stop: Span = timedelta(seconds=15)
    max_backlog: int = Field(100_000, ge=0)
    threads: int = Field(1, ge=1)
    keep_flows: Span = timedelta(days=1)
    keep_alerts: Span = timedelta(days=90)
    max_size: ByteSize = Field(ByteSize(10**10), ge=10**6)
    listen: str = Field("127.0.0.1:9731", pattern=r"^(off|\S+:\d{1,5})$")
    log_format: Literal["auto", "json", "text"] = "auto"

    @field_validator("logs", mode="before")
    @classmethod
    def _split_paths(cls, paths: object) -> object:
        return [path.strip() for path in paths.split(",")] if isinstance(paths, str) else paths

    analyst: str = Field(default_factory=_login_name, pattern=re.compile(ANALYST_NAME + r"\Z"))
    console_host: str = Field("127.0.0.1", min_length=1)
    console_port: int = Field(8642, ge=0, le=0xFFFF)
    console_names: Annotated[tuple[str, ...], NoDecode] = ()
    console_tls_cert: Path | None = None
    console_tls_key: Path | None = None
    console_proxies: Annotated[tuple[IPvAnyNetwork, ...], NoDecode] = ()

    @field_validator("home_networks", "console_names", "console_proxies", mode="before")
    @classmethod
    def _split(cls, networks: object) -> object:
        """Accept a list in one string, as a variable has to give it."""
        return networks.replace(",", " ").split() if isinstance(networks, str) else networks


def load_settings(**flags: Any) -> Settings:
    """Read the settings. A flag that is None was not given."""
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        return Settings(**{**_read_config(), **EnvSettingsSource(Settings)(), **given})
    except ValidationError as error:
        first = error.errors()[0]
        problem = "there is no such setting" if first["type"] == "extra_forbidden" else first["msg"]
        raise SensorError(f"setting {first['loc'][0]}: {problem}") from None


def require_one_input(settings: Settings) -> None:
    """Refuse settings that give the daemon no input, or two."""
    if bool(settings.interface) == bool(settings.watch):
        raise SensorError("the daemon needs one input: --interface or --watch")
    if settings.watch and settings.bpf:
        raise SensorError("a capture filter needs --interface: give it to the program that writes the files")


def _read_config() -> dict[str, Any]:
    """Read the file that FLOWCERT_CONFIG names, or else flowcert.toml if it is here."""
    named = os.environ.get(CONFIG_VARIABLE)
    if not named and not DEFAULT_CONFIG.exists():
        return {}
    path = Path(named or DEFAULT_CONFIG)
    with path.open("rb") as file:
        if len(written := file.read(_LARGEST_CONFIG + 1)) > _LARGEST_CONFIG:
            raise SensorError(f"{path} is over 1 MiB, which is too large for a file of settings")
    try:
        return tomllib.loads(written.decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SensorError(f"{path} is not valid TOML: {error}") from None
