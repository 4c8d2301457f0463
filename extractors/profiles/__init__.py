"""The profiles: which flows are cut, and which features each gets."""

from extractors.errors import ExtractionError
from extractors.profiles.cic import CIC2018
from extractors.profiles.feature import Profile
from extractors.profiles.sensor import SENSOR
from extractors.profiles.zeek import HIKARI2021, RTIOT2022

PROFILES = {profile.name: profile for profile in (SENSOR, CIC2018, HIKARI2021, RTIOT2022)}


def find_profile(name: str) -> Profile:
    if name not in PROFILES:
        raise ExtractionError(f"there is no profile {name!r}: choose from {', '.join(PROFILES)}")
    return PROFILES[name]
