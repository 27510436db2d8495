"""Checks what the shared libraries of a build export.

Whatever a public header declares and leaves to a library must carry TOPOS_API. The libraries must
export no name outside the namespace topos, and must tie their users inside the project to one
release.
"""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
# A node of Clang's syntax tree. Templates have other kinds than these, and need no mark.
Node = dict[str, Any]
FUNCTION = re.compile(r"(Function|CXXMethod|CXXConstructor|CXXDestructor|CXXConversion)Decl")
DEFINING_FLAGS = ("constexpr", "explicitlyDefaulted", "explicitlyDeleted", "init", "inline", "pure")


def namespaces(root: Path) -> Iterator[Node]:
    """Each block of the namespace topos in the public headers."""
    folders = sorted(root.glob("*/include"))
    source = "".join(f'#include "{path}"\n' for top in folders for path in top.rglob("*.hpp"))
    command = ["clang++-19", "-std=c++20", "-fsyntax-only", *(f"-I{top}" for top in folders)]
    command += ["-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=topos", "-x", "c++", "-"]
    dump = subprocess.check_output(command, input=source, text=True)
    for start in re.finditer(r"(?m)^\{", dump):
        yield json.JSONDecoder().raw_decode(dump, start.start())[0]


def holds(node: Node, *kinds: str) -> bool:
    return any(inner.get("kind") in kinds for inner in node.get("inner", ()))


def is_definition(node: Node) -> bool:
    if node["kind"] == "VarDecl" and "storageClass" not in node:
        return True
    return holds(node, "CompoundStmt", "CXXTryStmt") or any(flag in node for flag in DEFINING_FLAGS)


def needs(node: Node, scope: str = "", is_marked: bool = False) -> Iterator[tuple[str, str, bool]]:
    """For each function, variable and exception type: a key that its other declarations share, its
    name, and whether this one marks it or leaves nothing to a library."""
    kind, name = node.get("kind", ""), scope + node.get("name", "")
    is_marked = is_marked or holds(node, "VisibilityAttr")
    if node.get("isImplicit"):
        return
    if FUNCTION.fullmatch(kind) or kind == "VarDecl":
        yield node.get("mangledName", name), name, is_marked or is_definition(node)
    elif kind == "FriendDecl":
        # A friend is no member, so the mark of its class does not reach it.
        for inner in node.get("inner", ()):
            yield from needs(inner, f"the friend of {scope.removesuffix('::')}, ")
    elif kind in ("NamespaceDecl", "LinkageSpecDecl", "CXXRecordDecl"):
        bases = " ".join(base["type"]["qualType"] for base in node.get("bases", ()))
        if re.search(r"(Error|error|exception)\b", bases):
            yield name, name, is_marked
        for inner in node.get("inner", ()):
            yield from needs(inner, name.removesuffix("::") + "::", is_marked)


def header_faults(root: Path) -> Iterator[str]:
    found = [need for namespace in namespaces(root) for need in needs(namespace)]
    met = {key for key, _, is_met in found if is_met}
    for name in sorted({name for key, name, _ in found if key not in met}):
        yield f"{name} lacks TOPOS_API"


def symbols(binary: Path, kind: str) -> list[str]:
    command = ["nm", "--dynamic", "--format=just-symbols", kind, str(binary)]
    return subprocess.check_output(command, text=True).split()


def binary_faults(build: Path) -> Iterator[str]:
    gpu, io = build / "lib/libtopos_gpu.so", build / "lib/libtopos_io.so"
    for library in (gpu, io):
        for symbol in symbols(library, "--defined-only"):
            if not re.match(r"_Z(T[ISV])?NK?5topos|TOPOS_", symbol):
                yield f"{library} exports {symbol}, which is not the project's"
    for user in (io, build / "bin/topos"):
        if not any("@TOPOS_PRIVATE_" in symbol for symbol in symbols(user, "--undefined-only")):
            yield f"{user} would load with another release of {gpu.name}: see cmake/exports.map.in"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a finished build with shared libraries")
    faults = [*header_faults(ROOT), *binary_faults(parser.parse_args().build)]
    print(*faults, f"exports: {len(faults)} faults", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
