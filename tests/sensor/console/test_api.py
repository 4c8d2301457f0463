import json

import jsonschema

from tests.sensor.factories import sql


def test_it_gives_what_the_command_line_gives_and_what_it_describes(console, db, flowcert):
    api = console.script()
    spec = api.get("/api/openapi.json").json()

    def get(path, **query):
        answer = api.get(path, params=query).raise_for_status().json()
        described = spec["paths"][path]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        jsonschema.validate(answer, described | {"components": spec["components"]})
        return answer

    for what in ("incidents", "alerts", "flows"):
        listed = flowcert(what, "--class", "probe", "--format", "json", "--db", db).objects
        assert sorted(get(f"/api/{what}", **{"class": "probe"})["rows"], key=str) == sorted(listed, key=str)
    for form in ("csv", "json"):
        assert (
            api.get(f"/api/export/alerts?format={form}").text
            == flowcert("alerts", "--format", form, "--db", db).out
        )
    whole = [json.loads(line) for line in api.get("/api/export/flows?format=json").text.splitlines()]
    assert get("/api/flows", limit=5, offset=3) == {"rows": whole[3:8], "more": True}
    flow_id = whole[-1]["flow_id"]
    [shown] = flowcert("show", flow_id, "--format", "json", "--db", db).objects
    assert api.get(f"/api/flows/{flow_id}").json() == shown | {"actions": []}
    assert get("/api/backlog")["pending"] == 60

    action = api.post("/api/triage", json={"action": "escalate", "ids": [2], "comment": "mine"}).json()
    incident = api.get("/api/incidents/2").json()
    assert (incident["triage"], incident["counts"]["dst_port"]) == ("escalated", {"22": 12})
    assert incident["actions"] == [action] == get("/api/actions")["rows"]
    assert (
        api.post("/api/triage", json={"action": "false", "filter": {"class": ["Probe"]}}).json()["affected"]
        == 2
    )
    api.post(f"/api/actions/{action['action_id']}/undo").raise_for_status()
    rule_id = api.post("/api/mutes", json={"port": 22, "reason": "ours"}).json()["rule_id"]
    assert [rule["hits"] for rule in get("/api/mutes")["rows"]] == [12]
    assert [row["incident_id"] for row in get("/api/incidents", triage="open")["rows"]] == [4]
    api.delete(f"/api/mutes/{rule_id}").raise_for_status()
    assert [row["incident_id"] for row in get("/api/incidents", triage="open")["rows"]] == [2, 4]

    before = sql(console.store, "SELECT count(*) FROM actions")
    for answer, status, cause in [
        (api.get("/api/alerts?clas=Probe"), 400, "clas"),
        (api.get("/api/flows?triage=new"), 400, "triage"),
        (api.get("/api/export/flows?incident=1"), 400, "export alerts"),
        (api.get("/api/export/alerts?port=http"), 400, "not a port"),
        (api.get("/api/alerts?limit=1001"), 400, "limit"),
        (api.get("/api/incidents/99999999999999999999"), 400, "not an incident's id"),
        (api.get("/api/incidents/1/packets"), 404, "no capture file"),
        (api.post("/api/triage", json={"action": "false"}), 400, "either"),
        (api.post("/api/triage", json={"action": "false", "ids": []}), 400, "chosen"),
        (api.post("/api/triage", json={"action": "false", "ids": [" "]}), 400, "chosen"),
        (api.post("/api/triage", json={"action": "false", "filter": {"source": ["::1"]}}), 400, "source"),
        (api.post("/api/triage", json={"action": "false", "filter": {"src": [""]}}), 400, "empty"),
        (api.post("/api/actions/-99999999999/undo"), 404, "no action"),
        (api.delete("/api/mutes/99999999999999999999"), 404, "no mute rule"),
    ]:
        assert (answer.status_code, cause in answer.json()["detail"]) == (status, True), answer.text
    assert sql(console.store, "SELECT count(*) FROM actions") == before
