"""What analysts do to incidents and alerts, on the command line and in the console alike."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy import Connection

from sensor import filters
from sensor.errors import NotFoundError, SensorError
from sensor.text import counted
from storage import actions, mute_rules, mutes, queries, triage, views
from storage.filter import Filter
from storage.queries import Row
from storage.triage import ACKNOWLEDGED, CLOSED, ESCALATED, FALSE, NEW, STATES


class Verb(NamedTuple):
    past: str
    state: str | None = None
    applies_to: tuple[str, ...] = STATES


# Acknowledging a whole list must not end an escalation in it.
TRIAGE_VERBS = {
    "acknowledge": Verb("acknowledged", ACKNOWLEDGED, (NEW,)),
    "escalate": Verb("escalated", ESCALATED, (NEW, ACKNOWLEDGED, FALSE, CLOSED)),
    "false": Verb("marked false", FALSE, (NEW, ACKNOWLEDGED, ESCALATED, CLOSED)),
    "close": Verb("closed", CLOSED, (ESCALATED,)),
    "reopen": Verb("reopened", NEW, (ACKNOWLEDGED, ESCALATED, FALSE, CLOSED)),
    "comment": Verb("commented on"),
}
UNDOABLE = [*TRIAGE_VERBS, "mute", "unmute"]
_PAST = {name: verb.past for name, verb in TRIAGE_VERBS.items()} | {
    "mute": "added",
    "unmute": "removed",
    "undo": "undid",
    "admit": "issued a token to",
    "revoke": "revoked the token of",
}
_MOST_NAMED = 5


def act(
    db: Connection,
    analyst: str,
    verb: str,
    what: str,
    wanted: Filter,
    comment: str = "",
    newest: int | None = None,
) -> Row:
    """Apply a verb to all the "incidents" or "alerts" that match and that it fits, and return the record.

    Incidents with an id above `newest` are left alone: they opened after the analyst had looked.
    """
    verb = filters.choice(verb, "an action", list(TRIAGE_VERBS))
    _, state, applies_to = TRIAGE_VERBS[verb]
    comment = filters.prose(comment, "a comment", required=not state)
    fitting = replace(wanted, triage=[each for each in wanted.triage or STATES if each in applies_to])
    action_id = actions.record(db, analyst, verb, "", comment, triage=state)
    if not fitting.triage:
        count, named = 0, []
    elif what == "incidents":
        incident_id = views.incidents.c.incident_id
        query = queries.incident_query(db, fitting).with_only_columns(incident_id)
        ids = sorted(db.scalars(query if newest is None else query.where(incident_id <= newest)))
        triage.apply_to_incidents(db, action_id, state, ids)
        count, named = len(ids), list(map(str, ids))
    else:
        count = sum(
            triage.apply_to_alerts(db, action_id, each) for each in queries.alert_queries(db, fitting)
        )
        named = list(wanted.flow_ids)
    noun = what.removesuffix("s")
    if not count:
        if state and any((queries.incidents if what == "incidents" else queries.alerts)(db, wanted, 1)):
            cause = f"{verb} applies only to {what} that are {applies_to[0]}"
            cause = cause if len(applies_to) == 1 else f"every {noun} that was chosen is {state} already"
        else:
            cause = f"no {noun} matches"
        raise SensorError(f"nothing was changed: {cause}")
    is_named = count == len(named) <= _MOST_NAMED
    subject = f"{noun if count == 1 else what} {', '.join(named)}" if is_named else counted(count, noun)
    actions.amend(db, action_id, subject=subject, affected=count)
    return recorded(db, action_id)


def matching(db: Connection, what: str, given: Mapping[str, Any]) -> Filter:
    """The filter that a script spells. A variable that it left unset must not match everything."""
    for name, value in given.items():
        if value not in (None, (), []) and not filters.values(value):
            raise SensorError(f"the filter {name} is empty")
    return filters.read_filter(db, what, given)


def named(db: Connection, what: str, ids: list[str]) -> Filter:
    """The filter for some incidents or alerts by their ids. All of them must exist."""
    if not filters.values(ids):
        raise SensorError(f"no {what} are chosen")
    wanted = filters.read_filter(
        db, what, {"incident" if what == "incidents" else "flow": ids, "muted": "show"}
    )
    if what == "incidents":
        found = {row["incident_id"] for row in queries.incidents(db, wanted)}
    else:
        found = {row["flow_id"] for row in queries.alerts(db, wanted)}
    if missing := [each for each in (*wanted.incident_ids, *wanted.flow_ids) if each not in found]:
        raise NotFoundError(f"there is no {what.removesuffix('s')} {missing[0]}")
    return wanted


def undo(db: Connection, analyst: str, action_id: int | None = None) -> Row:
    """Take back an action, by default this analyst's latest, and return the record of doing so."""
    action = actions.last_standing(db, analyst, UNDOABLE) if action_id is None else recorded(db, action_id)
    if action is None:
        raise SensorError(f"{analyst} has nothing to undo")
    if action["undone_by"] or action["verb"] not in UNDOABLE:
        why = "has been undone already" if action["undone_by"] else "cannot be undone"
        raise SensorError(f"action {action['action_id']} {why}")
    undo_id = actions.record(db, analyst, "undo", f"action {action['action_id']} ({describe(action)})")
    actions.amend(db, action["action_id"], undone_by=undo_id)
    if action["rule_id"]:
        was_added, rule_ids = action["verb"] == "mute", [action["rule_id"]]
        mute_rules.set_removed(db, action["rule_id"], was_added)
        mutes.apply(db, added=() if was_added else rule_ids, removed=rule_ids if was_added else ())
    else:
        triage.take_back(db, action["action_id"])
    return recorded(db, undo_id)


def recorded(db: Connection, action_id: int) -> Row:
    if action := actions.get(db, action_id) if 0 < action_id <= filters.LARGEST_SERIAL else None:
        return action
    raise NotFoundError(f"there is no action {action_id}")


def describe(action: Row) -> str:
    """An action in words, such as "escalated incident 3"."""
    return f"{_PAST[action['verb']]} {action['subject']}"


def outcome(action: Row) -> str:
    """What to tell the analyst who has just acted."""
    words = describe(action)
    covered = (
        f" It covers {counted(action['affected'] or 0, 'stored alert')}." if action["verb"] == "mute" else ""
    )
    return f"{words[0].upper()}{words[1:]}.{covered}"
