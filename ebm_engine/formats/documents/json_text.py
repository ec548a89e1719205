"""Text decoding of JSON files, and the type of their values."""

import json

type JsonValue = dict[str, JsonValue] | list[JsonValue] | str | int | float | bool | None


def transcode_to_utf8(data: bytes | memoryview) -> bytes | memoryview:
    """Convert the JSON text `data` from UTF-8, UTF-16 or UTF-32 to UTF-8 without a byte order mark.

    msgspec accepts no other encoding.
    """
    encoding = json.detect_encoding(bytes(data[:4]))
    # Copying a file that is already UTF-8 would add a quarter to the time of reading it.
    return data if encoding == "utf-8" else str(data, encoding).encode()
