"""The feature reference, written from the declarations: python -m extractors.reference > docs/features.md"""

from collections import Counter
from collections.abc import Iterator

from extractors.profiles import PROFILES
from extractors.profiles.feature import Feature, Profile, Tag

_INTRODUCTION = """\
# Features

<!-- Generated: python -m extractors.reference > docs/features.md -->

Forward is from the flow's initiator, who is taken to be the attacker. A tag says how far the attacker
controls a feature: **DC** directly, **IC** indirectly, **UC** not at all. The TA-RS paper's own lists are
not public, so these tags are this project's, derived from the definitions in its section 3.2.

`flowcert features --profile P` prints the same lists, and with `--format json` each feature's bounds too.
[Extraction](extraction.md) says where flows begin and end.
"""


def reference() -> str:
    return "\n".join([_INTRODUCTION, *(line for profile in PROFILES.values() for line in _section(profile))])


def _section(profile: Profile) -> Iterator[str]:
    tags = Counter(feature.tag for feature in profile.features)
    shares = ", ".join(f"{tags[tag]} {tag}" for tag in Tag)
    yield f"## {profile.name}\n\n{profile.summary} {len(profile.features)} features: {shares}.\n"
    yield "| Feature | Unit | What it is | Tag | Why |\n|---|---|---|---|---|"
    yield from map(_row, profile.features)
    yield ""


def _row(feature: Feature) -> str:
    values = f" ({', '.join(f'`{value}`' for value in feature.categories)})" if feature.categories else ""
    cells = (f"`{feature.name}`", feature.unit, feature.formula + values, feature.tag, feature.reason)
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    print(reference(), end="")
