from lab.scenario import Scenario

SCENARIOS: list[Scenario] = []
