"""What the API takes and gives, for its checks and its OpenAPI description."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model
from sqlalchemy import Boolean

from sensor.console.listings import LISTS
from storage import actions, mute_rules, schema, views

_SOURCES = (schema.events, schema.mute_rules, schema.actions, views.uncertified_alerts, views.incidents)
_TYPES = {each.name: each.type for source in _SOURCES for each in source.c} | {"expired": Boolean()}
_TIME = "An ISO 8601 time, in UTC unless it names an offset, or an age such as 2h."


class _Strict(BaseModel):
    """A misspelled filter must not match everything."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


def _any_of(description: str, **more: Any) -> Any:
    return Field([], description=description, **more)


class FlowFilters(_Strict):
    since: str | None = Field(None, description=_TIME)
    until: str | None = Field(None, description=_TIME)
    address: list[str] = _any_of("Addresses or CIDR ranges, at either end.")
    src: list[str] = _any_of("The same, for the end that began the flow.")
    dst: list[str] = _any_of("The same, for the other end.")
    port: list[str] = _any_of("Ports at either end; for incidents, the target's.")
    label: list[str] = _any_of("Classes, in any letter case.", alias="class")
    status: list[str] = _any_of("certified, weak, pending; for alerts also abstained and overturned.")
    sensor: list[str] = _any_of("Sensors' names.")
    suricata: Literal["alerted", "silent"] | None = Field(None, description="Not for incidents.")

    def given(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True)


class Filters(FlowFilters):
    incident: list[str] = _any_of("Incidents' ids.")
    severity: list[str] = _any_of("critical, high, medium or low.")
    triage: list[str] = _any_of("new, acknowledged, escalated, false or closed; or open, or any.")
    muted: Literal["hide", "show", "only"] = "hide"


class Paging(_Strict):
    limit: int = Field(100, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=100_000)


class FlowQuery(FlowFilters, Paging):
    pass


class ListQuery(Filters, Paging):
    pass


class ExportQuery(Filters):
    format: Literal["csv", "json"] = Field("csv", description="json is one object a line.")


class Triage(_Strict):
    action: Literal["acknowledge", "escalate", "false", "close", "reopen", "comment"]
    what: Literal["incidents", "alerts"] = "incidents"
    ids: list[str] | None = Field(None, description="Ids of incidents or of flows. Give these or a filter.")
    filter: Filters | None = Field(None, description="An empty one matches all that is not muted.")
    comment: str = ""


class NewMuteRule(_Strict):
    label: str | None = Field(None, alias="class")
    src: str | None = Field(None, description="The source's address or CIDR range.")
    dst: str | None = Field(None, description="The target's address or CIDR range.")
    port: str | None = Field(None, description="The target's port.")
    reason: str
    expires: str | None = Field(None, description="An ISO 8601 time, or a span from now such as 7d.")


def _row(name: str, columns: Any) -> type[BaseModel]:
    def kind(column: str) -> Any:
        stored = _TYPES[column]
        return (datetime if isinstance(stored, schema.Time) else stored.python_type) | None

    fields: dict[str, Any] = {column: (kind(column), ...) for column in columns}
    return create_model(name, **fields)


def _page(row: Any) -> type[BaseModel]:
    more = Field(description="Whether more rows follow.")
    return create_model(f"{row.__name__}Page", rows=(list[row], ...), more=(bool, more))


Action = _row("Action", actions.COLUMNS)
PAGES: dict[str, type[BaseModel]] = {
    **{str(what): _page(_row(what.title()[:-1], listing.columns)) for what, listing in LISTS.items()},
    "mutes": _page(_row("MuteRule", mute_rules.COLUMNS)),
    "actions": _page(Action),
}
