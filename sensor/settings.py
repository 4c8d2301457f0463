"""Settings, from flags, then FLOWCERT_* variables, then a TOML file."""

import os
import tomllib
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, IPvAnyNetwork, ValidationError, field_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict

from sensor.errors import SensorError

CONFIG_VARIABLE = "FLOWCERT_CONFIG"
DEFAULT_CONFIG = Path("flowcert.toml")
PRIVATE_NETWORKS = tuple(
    ip_network(network)
    for network in (
        *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16", "127.0.0.0/8"),
        *("fc00::/7", "fe80::/10", "::1/128"),
    )
)


class Settings(BaseSettings):
    """Everything that an operator can set. docs/commands.md describes each field."""

    model_config = SettingsConfigDict(env_prefix="FLOWCERT_", env_ignore_empty=True, frozen=True)

    db: str = Field("flowcert.db", min_length=1, repr=False)  # A URL may hold a password.
    model: Path | None = None
    sensor: str = Field("default", pattern=r"^[\w.-]{1,64}$")
    home_networks: Annotated[tuple[IPvAnyNetwork, ...], NoDecode] = PRIVATE_NETWORKS
    community_seed: int = Field(0, ge=0, le=0xFFFF)
    alpha: float = Field(0.001, gt=0, lt=0.5)
    device: str = "auto"
    lease_seconds: float = Field(15, gt=0, le=86_400)
    busy_timeout: float = Field(30, ge=0, le=86_400)

    @field_validator("home_networks", mode="before")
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


def _read_config() -> dict[str, Any]:
    """Read the file that FLOWCERT_CONFIG names, or else flowcert.toml if it is here."""
    named = os.environ.get(CONFIG_VARIABLE)
    if not named and not DEFAULT_CONFIG.exists():
        return {}
    path = Path(named or DEFAULT_CONFIG)
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SensorError(f"{path} is not valid TOML: {error}") from None
