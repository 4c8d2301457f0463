"""Makes mute rules from what an analyst types or keeps in a file, and records each change."""

import tomllib
from collections.abc import Mapping
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Connection

from sensor import filters
from sensor.errors import NotFoundError, SensorError
from sensor.text import length, printable
from sensor.triage import recorded
from storage import actions, mute_rules, mutes
from storage.mute_rules import Rule
from storage.queries import Row
from storage.schema import NORMAL

FIELDS = ("class", "src", "dst", "port", "reason", "expires")
MOST_RULES = 1000  # Each new alert is tried against all of them.
_LARGEST_FILE = 1 << 20


class Loaded(NamedTuple):
    added: int
    removed: int
    kept: int


def read_rule(given: Mapping[str, Any], classes: list[str]) -> Rule:
    """The rule that some of `FIELDS` spell."""
    text = {name: "" if given.get(name) is None else str(given[name]).strip() for name in FIELDS}
    if not any(text[name] for name in ("class", "src", "dst", "port")):
        raise SensorError("a mute rule needs a class, a source, a target or a port")
    attacks = [name for name in classes if name != NORMAL]
    rule = Rule(
        reason=filters.prose(text["reason"], "a reason", required=True),
        label=filters.choice(text["class"], "a class of attack", attacks) if text["class"] else None,
        src=filters.network(text["src"]) if text["src"] else None,
        dst=filters.network(text["dst"]) if text["dst"] else None,
        port=filters.number(text["port"], "a port", 0xFFFF) if text["port"] else None,
        expires_at=None
        if text["expires"].lower() == "never"
        else filters.moment(text["expires"], ahead=True),
    )
    if rule.src and rule.dst and rule.src.version != rule.dst.version:
        raise SensorError(f"no flow goes from {rule.src} to {rule.dst}: one is IPv4 and the other IPv6")
    return rule


def add(db: Connection, analyst: str, given: Mapping[str, Any]) -> Row:
    """Add a rule, hide the stored alerts that it covers, and return the record of that."""
    rule = read_rule(given, filters.classes(db))
    if rule.expires_at and rule.expires_at <= datetime.now(UTC):
        raise SensorError(f"the expiry {given['expires']} has passed")
    action = _add(db, analyst, rule)
    return _counted(db, action, _apply(db, [action], []))


def remove(db: Connection, analyst: str, rule_id: int) -> Row:
    """Remove a rule, show again what only it hid, and return the record of that."""
    for rule in mute_rules.rules(db):
        if rule["rule_id"] == rule_id:
            action = _remove(db, analyst, rule)
            return _counted(db, action, _apply(db, [], [action]))
    raise NotFoundError(f"there is no mute rule {rule_id}")


def load_file(db: Connection, path: Path, analyst: str) -> Loaded:
    """Make the rules that came from this file equal what it says now. Unchanged ones keep their counts."""
    origin, classes = printable(str(path.absolute())), filters.classes(db)
    wanted = dict.fromkeys(_read_entry(path, place, entry, classes) for place, entry in _entries(path))
    stored = {
        tuple(rule[name] for name in Rule.__annotations__): rule
        for rule in mute_rules.rules(db)
        if rule["file"] == origin
    }
    new = [rule for rule in wanted if not stored.pop(tuple(rule.columns().values()), None)]
    removals = [_remove(db, analyst, outdated) for outdated in stored.values()]
    _apply(db, [_add(db, analyst, rule, origin) for rule in new], removals)
    return Loaded(len(new), len(stored), len(wanted) - len(new))


def scope(rule: Mapping[str, Any]) -> str:
    """What a rule covers, such as "Probe from 10.0.0.9 on port 22"."""
    words = {"label": "", "src": "from ", "dst": "to ", "port": "on port "}
    parts = [f"{lead}{rule[name]}" for name, lead in words.items() if rule[name] is not None]
    return " ".join(parts if rule["label"] else ["anything", *parts])


def _entries(path: Path) -> list[tuple[int, Any]]:
    with path.open("rb") as file:
        content = file.read(_LARGEST_FILE + 1)
    if len(content) > _LARGEST_FILE:
        raise SensorError(f"{path} is too large for a file of mute rules: the limit is 1 MiB")
    try:
        tables = tomllib.loads(content.decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SensorError(f"{path} is not valid TOML: {error}") from None
    entries = tables.pop("mute", [])
    if tables or not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise SensorError(f"{path} must hold only rules, each under a line [[mute]]")
    if len(entries) > MOST_RULES:
        raise SensorError(f"{path} has more than {MOST_RULES:,} rules: cover ranges with CIDRs")
    return list(enumerate(entries, 1))


def _read_entry(path: Path, place: int, entry: dict[str, Any], classes: list[str]) -> Rule:
    entry = {name.lower(): value for name, value in entry.items()}
    try:
        for name, value in entry.items():
            if name not in FIELDS:
                raise SensorError(f"there is no field {name}: choose from {', '.join(FIELDS)}")
            if not isinstance(value, str | int | date) or (name in FIELDS[:4] and not str(value).strip()):
                raise SensorError(f"{name} takes one value")
        if length(str(entry.get("expires"))) is not None:
            raise SensorError("in a file, write the expiry as a date: a span would start anew at each load")
        return read_rule(entry, classes)
    except SensorError as error:
        raise SensorError(f"{path}, rule {place}: {error}") from None


def _add(db: Connection, analyst: str, rule: Rule, file: str | None = None) -> Row:
    rule_id = mute_rules.add(db, rule, analyst, file)
    subject = f"mute rule {rule_id}, for {scope(rule.columns())}"
    return recorded(db, actions.record(db, analyst, "mute", subject, rule.reason, rule_id=rule_id))


def _remove(db: Connection, analyst: str, rule: Row) -> Row:
    mute_rules.set_removed(db, rule["rule_id"], True)
    subject = f"mute rule {rule['rule_id']}, for {scope(rule)}"
    return recorded(db, actions.record(db, analyst, "unmute", subject, rule_id=rule["rule_id"]))


def _counted(db: Connection, action: Row, affected: int) -> Row:
    actions.amend(db, action["action_id"], affected=affected)
    return action | {"affected": affected}


def _apply(db: Connection, additions: list[Row], removals: list[Row]) -> int:
    if additions and sum(not rule["expired"] for rule in mute_rules.rules(db)) > MOST_RULES:
        raise SensorError(f"at most {MOST_RULES:,} mute rules can be in force: cover ranges with CIDRs")
    return mutes.apply(db, *([each["rule_id"] for each in part] for part in (additions, removals)))
