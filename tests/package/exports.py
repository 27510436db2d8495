"""Checks what the shared libraries of a build export.

Whatever a public header declares and leaves to a library must carry TOPOS_API. The libraries must
export no name outside the namespace topos, and must tie their users inside the project to one
release.
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Comments, directives, TOPOS_FIELDS, and the lines that open and close a namespace.
IGNORED = re.compile(r"(?m)^namespace .*|^\}  // namespace.*|//.*|^#(?:.*\\\n)*.*|TOPOS_FIELDS\(.*")
CLASS = re.compile(r"(?ms)^(?:class|struct) (?P<head>[^;{]*)\{$(?P<body>.*?)^\};")
FUNCTION = re.compile(r"(?!template|using|static_assert|\))(?:[^=]|operator\S*=)*\)[\w\s&]*")


def without_groups(code: str) -> str:
    """Keeps each offset. A parameter list leaves its closing bracket, and a body leaves `=;`."""
    count = 1
    while count:
        code, count = re.subn(r"\([^(){}]*\)", lambda found: "@".rjust(len(found[0])), code)
        code, more = re.subn(r"\{[^(){}]*\}", lambda found: "=;".rjust(len(found[0])), code)
        count += more
    return code.replace("@", ")")


def declarations(code: str) -> Iterator[re.Match[str]]:
    """The functions that have no body, outside any braces."""
    for statement in re.finditer(r"[^;\s][^;]*", without_groups(code)):
        if FUNCTION.fullmatch(statement[0]):
            yield statement


def unmarked(header: str) -> Iterator[int]:
    """The offsets at which TOPOS_API is missing."""
    code = IGNORED.sub(lambda found: " " * len(found[0]), header)
    for function in declarations(code):
        if "TOPOS_API" not in function[0]:
            yield function.start()
    for found in CLASS.finditer(code):
        is_exception = re.search(r":.*(Error|error|exception)\b", found["head"])
        if (is_exception or any(declarations(found["body"]))) and "TOPOS_API" not in found["head"]:
            yield found.start("head")


def header_faults() -> Iterator[str]:
    for path in sorted(ROOT.glob("*/include/topos/**/*.hpp")):
        header = path.read_text("utf-8")
        for offset in unmarked(header):
            line = header.count("\n", 0, offset) + 1
            yield f"{path.relative_to(ROOT)}:{line}: this declaration lacks TOPOS_API"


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
    faults = [*header_faults(), *binary_faults(parser.parse_args().build)]
    print(*faults, f"exports: {len(faults)} faults", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
