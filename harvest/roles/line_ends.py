"""Keeps the line ends of a harness's files, so that a patch changes only the lines that it means to."""


def encode_like(text: str, existing: bytes) -> bytes:
    """Encode `text` as UTF-8 for insertion into `existing`, with CRLF line ends if that has them."""
    if b"\r\n" in existing:
        text = text.replace("\r\n", "\n").replace("\n", "\r\n")
    return text.encode(errors="replace")
