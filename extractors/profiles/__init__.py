"""The profiles: which flows are cut, and which features each gets."""

from extractors.errors import ExtractionError
from extractors.profiles.feature import Profile
from extractors.profiles.sensor import SENSOR

PROFILES = {profile.name: profile for profile in (SENSOR,)}


def find_profile(name: str) -> Profile:
    if name not in PROFILES:
        raise ExtractionError(f"there is no profile {name!r}: choose from {', '.join(PROFILES)}")
    return PROFILES[name]
