"""Copies the start of each frame's IP packet into a row of its own."""

import numpy as np
from numpy.typing import NDArray

from extractors.compiled import Record, kernel
from extractors.packets.headers import is_fragment, read_ip, read_transport, skip_extensions
from extractors.packets.links import innermost, ip_in_frame
from extractors.words import Bytes, Records

WIDTH = 160  # Room for the headers of a tunnel, or of an ICMP error and its quote.
PLACES = ("captured", "wire_length", "transport_at")


@kernel
def copy_headers(
    data: Bytes, frames: Records, packets: Records, places: NDArray[np.int64], rows: NDArray[np.uint8]
) -> None:
    """Fill in each frame's packet, its `PLACES` and its row of bytes. One without IP stays all zero."""
    for index in range(len(frames)):
        frame: Record = frames[index]
        packet: Record = packets[index]
        end = min(frame.start + frame.captured, len(data))
        wire_end = frame.start + max(frame.wire_length, frame.captured)
        ip = ip_in_frame(data, frame.start, end, frame.link_type)
        body = read_ip(data, ip, end, wire_end, packet) if ip >= 0 else ip
        if body < 0:
            continue
        places[index, 0], places[index, 1] = min(end - ip, WIDTH), wire_end - ip
        for at in range(places[index, 0]):
            rows[index, at] = data[ip + at]
        at = skip_extensions(data, body, end, packet)
        is_plain = 0 <= at <= ip + WIDTH // 2 and innermost(data, at, end, True, packet) == at
        if is_plain and not is_fragment(packet) and read_transport(data, at, end, packet) >= 0:
            places[index, 2] = at - ip
