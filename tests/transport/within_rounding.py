"""within_rounding.py FOUND EXPECTED: fails unless two safetensors files differ only by rounding."""

import json
import sys
from array import array
from pathlib import Path

# Of the largest magnitude in a tensor.
TOLERANCE = 1e-4


def load(path: str) -> dict[str, list[float]]:
    content = Path(path).read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    tensors = {}
    header = json.loads(content[8:start])
    del header["__metadata__"]
    for name, entry in header.items():
        begin, end = entry["data_offsets"]
        code = {"F32": "f", "I64": "q"}[entry["dtype"]]
        tensors[name] = [float(x) for x in array(code, content[start + begin : start + end])]
    return tensors


def main() -> None:
    found, expected = load(sys.argv[1]), load(sys.argv[2])
    if not expected or found.keys() != expected.keys():
        raise SystemExit(f"found the tensors {list(found)}, expected {list(expected)}")
    for name, values in expected.items():
        bound = TOLERANCE * max(map(abs, values))
        for ours, theirs in zip(found[name], values, strict=True):
            if not abs(ours - theirs) <= bound:
                raise SystemExit(f"{name}: found {ours}, expected {theirs} within {bound}")


if __name__ == "__main__":
    main()
