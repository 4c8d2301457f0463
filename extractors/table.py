"""Turns ended flows into rows."""

import numpy as np
import polars as pl

from extractors.flows.flow import ENDS
from extractors.flows.view import Column, Flows
from extractors.identity import identity_columns
from extractors.profiles.context import CONTEXT_FEATURES
from extractors.profiles.feature import Feature, Profile


def tabulate(flows: Flows, profile: Profile, community_seed: int) -> pl.DataFrame:
    """The identity columns, the profile's features, and why each flow ended."""
    columns = identity_columns(flows, community_seed)
    for feature in profile.features:
        if feature.name not in columns:
            columns[feature.name] = _column(feature, flows)
    return pl.DataFrame({**columns, "end_reason": pl.Series(ENDS).gather(flows["end"])})


def _column(feature: Feature, flows: Flows) -> pl.Series | Column:
    if feature.compute is None:
        return flows.details[:, CONTEXT_FEATURES.index(feature)]
    values = feature.compute(flows)
    if feature.categories:
        return pl.Series(feature.categories).gather(values)
    return np.asarray(values, np.int64 if feature.whole else np.float64)
