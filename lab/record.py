"""Record scenarios into lab/captures: `python -m lab.record [NAME...]`."""

import argparse
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from lab import benign, campaigns, manifest
from lab.scenario import Scenario

CAPTURES = Path(__file__).parent / "captures"
SCENARIOS = {scenario.name: scenario for scenario in (*benign.SCENARIOS, *campaigns.SCENARIOS)}
AT_ONCE = 4  # more would distort each other's timing on a small machine


def record(scenarios: list[Scenario], folder: Path) -> bool:
    """Record side by side, list each success in the manifest, and say whether all succeeded."""
    folder.mkdir(exist_ok=True)
    succeeded = True
    with ProcessPoolExecutor(min(AT_ONCE, len(scenarios))) as pool:
        jobs = {pool.submit(scenario.record, folder): scenario for scenario in scenarios}
        for job in as_completed(jobs):
            scenario = jobs[job]
            if error := job.exception():
                print(f"{scenario.name} failed", *traceback.format_exception(error), file=sys.stderr)
                succeeded = False
            else:
                manifest.enter(scenario, folder / "manifest.csv")
                print(f"{scenario.file}: {(folder / scenario.file).stat().st_size:,} bytes", flush=True)
    return succeeded


def main() -> None:
    """Record the scenarios named on the command line, or all of them."""
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Scenarios: {', '.join(SCENARIOS)}")
    parser.add_argument("names", nargs="*", metavar="NAME", help="all scenarios if none is named")
    names = parser.parse_args().names or SCENARIOS
    if unknown := [name for name in names if name not in SCENARIOS]:
        parser.error(f"no scenario is called {unknown[0]}")
    sys.exit(0 if record([SCENARIOS[name] for name in names], CAPTURES) else 1)


if __name__ == "__main__":
    main()
