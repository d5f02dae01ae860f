"""Model files built byte by byte, without the package's writer."""

import json
import struct

import numpy as np

from tests.support import DATA

GGUF = DATA / "gguf"
U32, STRING, ARRAY = 4, 8, 9


def string(text):
    data = text if isinstance(text, bytes) else text.encode()
    return struct.pack("<Q", len(data)) + data


def key(name, type_id, payload):
    return string(name) + struct.pack("<I", type_id) + payload


def array(item_type, count, payload=b""):
    return struct.pack("<IQ", item_type, count) + payload


def header(entries=(), keys=(), *, version=3, alignment=32):
    """`entries` are (name, shape, type id, offset)."""
    data = bytearray(b"GGUF" + struct.pack("<IQQ", version, len(entries), len(keys)))
    data += b"".join(keys)
    for name, shape, type_id, offset in entries:
        layout = f"<I{len(shape)}QIQ"
        data += string(name) + struct.pack(layout, len(shape), *shape[::-1], type_id, offset)
    return bytes(data) + bytes(-len(data) % alignment)


def gguf(tensors=(), keys=(), *, version=3, alignment=32):
    """`tensors` are (name, shape, type id, bytes)."""
    entries, data = [], b""
    for name, shape, type_id, payload in tensors:
        entries.append((name, shape, type_id, len(data)))
        data += payload + bytes(-len(payload) % alignment)
    return header(entries, keys, version=version, alignment=alignment) + data


def floats(name, values):
    values = np.asarray(values, "<f4")
    return name, values.shape, 0, values.tobytes()


def safetensors(entries, data=b""):
    text = entries if isinstance(entries, bytes) else json.dumps(entries).encode()
    return struct.pack("<Q", len(text)) + text + data


def save(folder, data, name="model.gguf"):
    (folder / name).write_bytes(data)
    return folder / name


def values(weights):
    return weights.dequantize() if hasattr(weights, "dequantize") else weights
