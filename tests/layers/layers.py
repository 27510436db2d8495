"""Checks that no include and no symbol goes from a lower layer of the source to a higher one.

The only exceptions are the functions that core/upcalls.hpp names.
"""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

# From low to high. A file belongs to the longest of these that its path starts with.
LAYERS = (
    "kernels/",
    "core/include/",
    "core/tensor/",
    "core/program/",
    "core/ops/",
    "core/transforms/",
    "core/control/",
    "core/circuit/",
    "core/plan/",
    "core/runtime/",
    "core/transport/",
    "core/shard/",
    "core/dispatch/",
    "core/check/",
    "core/solve/",
    "core/nn/",
    "core/domains/",
    "backends/common/",
    "backends/cpu/",
    "backends/gpu/",
    "backends/",
    "io/",
    "cli/",
)
UPCALLS = "core/upcalls.hpp"
# These belong to another folder's layer. The vendors' shared code is part of their plug-ins.
LODGERS = {UPCALLS: "core/tensor/", "backends/gpu/driver/vendor/": "backends/"}
INCLUDE_FOLDERS = ("", "core/include", "io/include")
INCLUDE = re.compile(r'(?m)^\s*#\s*include\s*["<]([^">]+)')


def layer_of(path: str) -> int | None:
    """None for what stands above all the layers, such as a test."""
    for prefix, layer in LODGERS.items():
        if path.startswith(prefix):
            return LAYERS.index(layer)
    folders = [folder for folder in LAYERS if path.startswith(folder)]
    return LAYERS.index(max(folders, key=len)) if folders else None


def upward_includes(root: Path) -> Iterator[str]:
    for top in sorted({folder.split("/")[0] for folder in LAYERS}):
        for file in sorted((root / top).rglob("*")):
            if file.suffix not in (".cpp", ".hpp", ".h", ".cu", ".hip"):
                continue
            path = file.relative_to(root).as_posix()
            own = layer_of(path)
            if own is None:
                yield f"{path}: it is in no layer; add its folder to LAYERS"
                continue
            for name in INCLUDE.findall(file.read_text("utf-8")):
                for folder in (file.parent, *(root / inner for inner in INCLUDE_FOLDERS)):
                    found = (folder / name).resolve()
                    if not found.is_file() or not found.is_relative_to(root):
                        continue
                    other = layer_of(found.relative_to(root).as_posix())
                    if other is None or other > own:
                        yield f"{path}: it includes {name}, which stands above it"


def objects(root: Path, build: Path) -> Iterator[tuple[int, Path]]:
    """Each object that has been built, with its layer."""
    for command in json.loads((build / "compile_commands.json").read_text("utf-8")):
        source = Path(command["file"])
        if source.parent.name == "Unity":
            source = Path(INCLUDE.findall(source.read_text("utf-8"))[0])
        arguments = command["command"].split()
        output = Path(command["directory"], arguments[arguments.index("-o") + 1])
        if source.is_relative_to(root) and output.is_file():
            layer = layer_of(source.relative_to(root).as_posix())
            if layer is not None:
                yield layer, output


def upward_symbols(root: Path, build: Path) -> Iterator[str]:
    declarations = re.sub(r"//.*", "", (root / UPCALLS).read_text("utf-8"))
    upcalls = {*re.findall(r"(\w+)\(", declarations), *re.findall(r"::(\w+);", declarations)}
    defined: dict[str, int] = {}
    needed: set[tuple[int, str]] = set()
    for layer, output in objects(root, build):
        listing = subprocess.run(["nm", "-C", output], check=True, capture_output=True, text=True)
        for kind, name in re.findall(r"(?m)^[\da-f ]+ ([TDRBU]) (.*)$", listing.stdout):
            if kind == "U":
                needed.add((layer, name))
            else:
                defined[name] = min(layer, defined.get(name, layer))
    if not defined:
        yield f"{build}: no object has been built"
    for layer, name in sorted(needed):
        function = re.match(r"topos::(?:detail::)?(\w+)[(\[]", name)
        if defined.get(name, layer) > layer and not (function and function[1] in upcalls):
            yield f"{LAYERS[layer]} uses {name}, which {LAYERS[defined[name]]} defines"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a finished build")
    parser.add_argument("--root", type=Path, default=Path(__file__).parents[2])
    options = parser.parse_args()
    root = options.root.resolve()
    faults = [*upward_includes(root), *upward_symbols(root, options.build)]
    print(*faults, f"layers: {len(faults)} faults", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
