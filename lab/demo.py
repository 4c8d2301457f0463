"""Record the capture of `flowcert demo`: `python -m lab.demo`. No model is trained on it."""

from pathlib import Path

from lab import servers
from lab.campaigns import tool
from lab.sandbox import PASSWORD, USER
from lab.scenario import Scenario
from lab.stage import Stage

CAPTURE = Path(__file__).parents[1] / "sensor" / "demo.pcap"
CURL = "curl --silent --insecure --output /dev/null"


def office_day(stage: Stage) -> None:
    """Three people at work, a port scan from inside, and failed logins and a flood from outside."""
    web, files, names = (stage.host(f"192.168.20.{last}") for last in (10, 11, 53))
    servers.web(web)
    servers.ftp(files)
    servers.dns(names)
    for last in (101, 102, 103):
        desk = stage.host(f"192.168.20.{last}")
        stage.randomly(6, desk, tool, f"dig +short @{names.address} www.example.test", 5)
        stage.randomly(9, desk, tool, f"{CURL} https://{web.address}/login", 5)
        stage.randomly(12, desk, tool, f"{CURL} http://{web.address}/api?bytes={last * 90}", 5)
        stage.at(last - 90, desk, tool, f"{CURL} --user {USER}:{PASSWORD} ftp://{files.address}/", 5)

    scanner, guesser, flooder = map(stage.host, ("192.168.20.66", "203.0.113.7", "198.51.100.23"))
    stage.at(15, scanner, tool, f"nmap -n -Pn -sT --top-ports 250 {files.address}", 20)
    for attempt in range(60):
        stage.at(
            30 + attempt / 3, guesser, tool, f"{CURL} --user {USER}:try{attempt} ftp://{files.address}/", 10
        )
    stage.at(65, flooder, tool, f"hping3 -q -S -p 443 -i u1500 -c 1200 {web.address}", 10)


if __name__ == "__main__":
    Scenario("demo", office_day, seconds=80).capture(CAPTURE)
