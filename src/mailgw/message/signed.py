"""The content of opaque-signed S/MIME mail (RFC 8551 section 3.5.2). Nothing is verified."""

_DATA_OID = bytes.fromhex("06092a864886f70d010701")
_OCTET_STRING = 0x04
_WRAPPERS = (0xA0, 0x24)  # The explicit [0], and an OCTET STRING sent in pieces.


def signed_content(der: bytes) -> bytes:
    """The eContent of a SignedData (RFC 5652 section 5.2); empty if there is none."""
    position = der.find(_DATA_OID, 0, 512)
    if position < 0:
        return b""
    position += len(_DATA_OID)
    pieces: list[bytes] = []
    while position + 2 <= len(der):
        tag, length = der[position : position + 2]
        position += 2
        if length >= 0x80:
            width = length - 0x80
            length = int.from_bytes(der[position : position + width])
            position += width
        if tag == _OCTET_STRING:
            pieces.append(der[position : position + length])
            position += length
        elif pieces or tag not in _WRAPPERS:
            break
    return b"".join(pieces)
