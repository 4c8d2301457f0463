"""Reuse between neighbours: flows in one grid cell share the certificate of its centre.

If the smoothed class is constant within R of an anchor, the triangle inequality makes it constant
within R − ‖z − anchor‖ of a flow z. The anchor depends on the flow alone, never on any vote.
"""

import math

import numpy as np

from certifier.arrays import Floats
from certifier.threat import ThreatModel


def anchors_of(points: Floats, threat: ThreatModel) -> Floats:
    """Each point with its moved features at the centre of their cell, and the others untouched."""
    if threat.cell == 0:
        return points
    moved = np.array([axis.moved for axis in threat.axes])
    return np.where(moved, np.rint(points / threat.cell) * threat.cell + 0.0, points)  # + 0.0 turns -0 to 0


def half_diagonal(threat: ThreatModel) -> float:
    """The farthest that a flow can lie from its anchor."""
    return threat.cell * math.sqrt(len(threat.moved)) / 2


def radius_at(points: Floats, anchors: Floats, anchor_radius: Floats) -> tuple[Floats, Floats]:
    """The radius that each point inherits (0 is an abstention), and its distance from its anchor."""
    distance = np.linalg.norm(points - anchors, axis=1)
    return np.maximum(anchor_radius - distance, 0.0), distance
