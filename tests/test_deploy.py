"""The files in deploy/, checked with the tools that need no running service."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from sensor.daemon.monitor import METRICS
from sensor.outputs.eve import SIGNATURES
from sensor.settings import Settings, require_one_input

ROOT = Path(__file__).parents[1]
DEPLOY = ROOT / "deploy"


def run(tool, *arguments, **environment):
    if not shutil.which(tool):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{tool} is not installed")
    return subprocess.run([tool, *arguments], capture_output=True, text=True, env=os.environ | environment)


@pytest.mark.parametrize("name", ["flowcert.service", "flowcert-console.service"])
def test_the_units_are_valid_and_confined(name, tmp_path):
    text = (DEPLOY / "systemd" / name).read_text()
    (tmp_path / name).write_text(text.replace("/opt/flowcert/bin", str(Path(sys.executable).parent)))
    verified = run("systemd-analyze", "verify", tmp_path / name)
    assert (verified.returncode, [line for line in verified.stderr.splitlines() if name in line]) == (0, [])
    assert (
        run("systemd-analyze", "security", "--offline=yes", "--threshold=25", tmp_path / name).returncode == 0
    )
    assert set(re.findall(r"CAP_\w+", text)) <= {"CAP_NET_RAW"}


def test_the_example_settings_are_valid_with_and_without_their_comments():
    text = (DEPLOY / "flowcert.toml").read_text()
    require_one_input(Settings(**tomllib.loads(text)))
    assert Settings(**tomllib.loads(re.sub(r"^# (\w+ = )", r"\1", text, flags=re.MULTILINE))).watch


def test_the_compose_file_is_valid_and_gives_flowcert_suricatas_files(monkeypatch):
    done = run(
        "docker-compose", "-f", DEPLOY / "compose.yaml", "config", INTERFACE="eth0", POSTGRES_PASSWORD="x"
    )
    assert done.returncode == 0, done.stderr
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    for name, value in services["flowcert"]["environment"].items():
        assert name == "PGPASSWORD" or name.removeprefix("FLOWCERT_").lower() in Settings.model_fields
        monkeypatch.setenv(name, value)
    require_one_input(settings := Settings())
    captures = yaml.safe_load((DEPLOY / "suricata/flowcert.yaml").read_text())["outputs"][1]["pcap-log"]
    assert f"captures:{captures['dir']}" in services["suricata"]["volumes"]
    assert f"captures:{settings.watch}:ro" in services["flowcert"]["volumes"]


def test_the_dashboard_shows_metrics_that_exist():
    panels = json.loads((DEPLOY / "grafana.json").read_text())["panels"]
    shown = {
        name
        for panel in panels
        for each in panel["targets"]
        for name in re.findall(r"flowcert_(\w+)", each["expr"])
    }
    assert shown - METRICS.keys() == {
        "certifier_process_resident_memory_bytes",
        "certifier_process_cpu_seconds_total",
    }


def test_the_manual_has_every_setting_metric_and_signature():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    names = [*Settings.model_fields, *METRICS, *(str(number) for number, _ in SIGNATURES.values())]
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_the_admin_script_reads_secrets_as_text(tmp_path):
    (tmp_path / "secrets.env").write_text("# A=no\nA='x $(false) &='\nB=p$w&=\n\nC=\"it's\"")
    script = (DEPLOY / "systemd" / "flowcert-admin").read_text().partition('cd "$HOME"')[0]
    script = script.replace("/etc/flowcert", str(tmp_path)) + "printenv A B C"
    assert subprocess.check_output(["sh", "-c", script], text=True) == "x $(false) &=\np$w&=\nit's\n"
