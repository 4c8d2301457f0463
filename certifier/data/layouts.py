"""Which profile a table's header belongs to, and where each column is, under any published spelling."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from certifier.data.sheets import plain
from certifier.errors import CertifierError
from certifier.folder import ModelSpec
from extractors.profiles import PROFILES
from extractors.profiles.feature import Profile

CIC_2018 = "cic2018"
# The same columns from another CICFlowMeter. No extractor computes these, so no capture can reach its models.
CIC_OTHER = "cic-other"

_LABEL_COLUMNS = ("traffic_category", "Attack_type", "Label")  # HIKARI's own Label is only 0 or 1
_IDENTITY_SPELLINGS = {
    "src_ip": ("src_ip", "Source IP", "originh", "id.orig_h"),
    "dst_ip": ("dst_ip", "Destination IP", "responh", "id.resp_h"),
    "src_port": ("src_port", "Source Port", "originp", "id.orig_p"),
    "dst_port": ("dst_port", "Destination Port", "responp", "id.resp_p"),
    "protocol": ("protocol", "proto"),
    "first_seen": ("first_seen", "Timestamp"),
}
_IDENTITY = {plain(spelling): name for name, known in _IDENTITY_SPELLINGS.items() for spelling in known}

# The releases of CICFlowMeter differ in these words, and in their order.
_SYNONYMS = {
    word: short.split()
    for short, words in {
        "": "of",
        "avg": "average",
        "blk": "b bulk",
        "bwd": "backward",
        "byts": "bytes",
        "cnt": "count",
        "cwe": "cwr",
        "fwd": "forward",
        "len": "length",
        "pkt": "pkts packet packets",
        "seg": "segment",
        "tot": "total",
        "tot len": "totlen",
        "var": "variance",
    }.items()
    for word in words.split()
}


@dataclass(frozen=True)
class Layout:
    """The places in a header of a profile's features, of what identifies a flow, and of its label."""

    profile: Profile
    features: dict[str, list[int]]  # CIC-IDS2017 writes one column twice
    identity: dict[str, int]
    label: int | None

    @property
    def missing(self) -> list[str]:
        """Features that the table lacks. Published copies often leave out ports and protocol, and may."""
        return [name for name in self.profile.names if name not in self.features and not identity_of(name)]


def profile_named(name: str) -> Profile:
    """The profile whose features a model of this profile name reads."""
    if (profile := PROFILES.get(CIC_2018 if name == CIC_OTHER else name)) is None:
        raise CertifierError(f"there is no profile {name!r}: use one of {', '.join(PROFILES)}")
    return profile


def capture_profile(spec: ModelSpec) -> str:
    """The profile in which to extract captures for a model."""
    if spec.profile == CIC_OTHER:
        raise CertifierError(
            f"model {spec.id} learned from a CICFlowMeter other than the one of 2018, whose features "
            "flowcert cannot compute from packets: give it tables from that tool"
        )
    return spec.profile


def identity_of(name: str) -> str | None:
    """The address, port, protocol or time that a column holds, if it is one of those."""
    return _IDENTITY.get(plain(name))


def known_columns() -> list[str]:
    """Names by which a flow table's header can be found."""
    return [name for profile in PROFILES.values() for name in profile.names]


def layout_of(header: Sequence[str], preferred: str | None = None) -> Layout | None:
    """The profile that a header fits best, if it has half of that profile's features or more."""
    layouts = {name: _match(header, profile) for name, profile in PROFILES.items()}
    if preferred and not (layout := layouts[profile_named(preferred).name]).missing:
        return layout
    best = max(layouts.values(), key=lambda layout: (len(layout.features), -len(layout.profile.features)))
    return best if 2 * len(best.features) >= len(best.profile.features) else None


def _match(header: Sequence[str], profile: Profile) -> Layout:
    plains, words = [plain(name) for name in header], [_words(name) for name in header]
    features = {}
    for name in profile.names:
        if places := _places(plains, plain(name)) or _places(words, _words(name)):
            features[name] = places
    identity = {
        _IDENTITY[name]: place for place, name in reversed(list(enumerate(plains))) if name in _IDENTITY
    }
    labels = [place for name in _LABEL_COLUMNS for place in _places(plains, plain(name))]
    return Layout(profile, features, identity, labels[0] if labels else None)


def _places(names: Sequence[str], wanted: str) -> list[int]:
    return [place for place, name in enumerate(names) if name == wanted]


def _words(name: str) -> str:
    words = re.findall(r"[a-z0-9]+", name.casefold())
    return identity_of(name) or " ".join(
        sorted(part for word in words for part in _SYNONYMS.get(word, [word]))
    )
