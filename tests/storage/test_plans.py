"""What keeps the cost of a batch or a page apart from the size of the store."""

import re

from sqlalchemy import Engine, event

from storage import details, queries
from storage.filter import Filter
from storage.store import Store
from tests.sensor.factories import KINDS, add, certify, flows

WHOLE_TABLE = re.compile(
    r"SCAN (flows|certificates|queue|alerts|tallies|incident_records|[fcqai])\b|AUTOMATIC"
)


def test_no_statement_of_the_pipeline_reads_a_whole_table(sqlite_db):
    plans = {}

    def explain(_connection, cursor, statement, parameters, _context, many):
        if not many:
            steps = cursor.connection.execute(f"EXPLAIN QUERY PLAN {statement}", parameters)
            plans[statement] = "; ".join(step[-1] for step in steps)

    with Store.open(sqlite_db, create=True) as store:
        event.listen(Engine, "before_cursor_execute", explain)
        try:
            add(store, flows(90, lambda i: list(KINDS)[i % 9]), flows(20, "overturned", src_ip="10.9.9.9"))
            certify(store)
            with store.read() as db:
                [alert] = queries.alerts(db, Filter(incident_ids=[1]), 1)
                by_incident = list(plans.values())[-1]
                details.flow(db, alert["flow_id"])
                details.findings(db, [1])
                details.incidents_in(db, [1])
                list(queries.incidents(db, Filter(), 50))
                list(queries.alerts(db, Filter(), 500))
        finally:
            event.remove(Engine, "before_cursor_execute", explain)
    assert len(plans) > 30
    assert {statement: plan for statement, plan in plans.items() if WHOLE_TABLE.search(plan)} == {}
    assert "alerts_by_incident" in by_incident
