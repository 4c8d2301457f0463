"""Cut a recording down to its headers. Ciphertext and checksums would be most of the compressed file."""

import struct
from socket import IPPROTO_TCP, IPPROTO_UDP

FILE_HEADER = 24
RECORD = struct.Struct("=8sII")  # time, stored length, length on the wire
IP = 14  # where IPv4 starts in an Ethernet frame


def headers_only(pcap: bytes) -> bytes:
    """Drop TCP and UDP payloads and zero their packets' checksums. Times and lengths stay as they were."""
    parts, offset = [pcap[:FILE_HEADER]], FILE_HEADER
    while offset < len(pcap):
        time, stored, length = RECORD.unpack_from(pcap, offset)
        offset += RECORD.size + stored
        frame = _cut(pcap[offset - stored : offset])
        parts += [RECORD.pack(time, len(frame), length), frame]
    return b"".join(parts)


def _cut(frame: bytes) -> bytes:
    protocol, transport = frame[IP + 9], IP + 4 * (frame[IP] & 0x0F)
    later_fragment = int.from_bytes(frame[IP + 6 : IP + 8]) & 0x1FFF
    if later_fragment or protocol not in (IPPROTO_TCP, IPPROTO_UDP):
        return frame
    size, checksum = (4 * (frame[transport + 12] >> 4), 16) if protocol == IPPROTO_TCP else (8, 6)
    headers = bytearray(frame[: transport + size])
    for field in (IP + 10, transport + checksum):
        headers[field : field + 2] = bytes(2)
    return bytes(headers)
