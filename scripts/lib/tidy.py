"""Runs clang-tidy over source files, skipping those that passed before and have not changed.

A file is known by its flags, the configuration, clang-tidy's version and the content of everything
that it includes, which Ninja recorded while building. A header that no compiled file includes,
such as a GPU kernel, is checked on its own.
"""

import argparse
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

TIDY = "clang-tidy-22"
ROOT = Path(__file__).resolve().parents[2]
CONFIGURATION = ROOT / ".clang-tidy"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "topos-tidy"
STARTED = time.time()


@dataclass(frozen=True)
class Unit:
    """One run of clang-tidy."""

    source: Path
    arguments: list[str]
    inputs: list[Path]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@functools.cache
def gcc_headers() -> str:
    return output_of("g++", "-print-file-name=include").strip()


@functools.cache
def resolved(folder: Path, name: str) -> Path:
    return (folder / name).resolve()


@functools.cache
def content_hash(path: Path) -> bytes:
    """The units that CMake writes name the checkout, which must not count."""
    return hashlib.sha256(path.read_bytes().replace(bytes(ROOT), b"")).digest()


def recorded_inputs(build: Path) -> dict[Path, list[Path]]:
    """What each compiled file read. Ninja lists an object, then its source, then the headers."""
    inputs = {}
    # With -n it writes to no log, so a build may run beside it.
    for record in output_of("ninja", "-C", build, "-n", "-t", "deps").split("\n\n"):
        paths = [resolved(build, line.strip()) for line in record.strip().splitlines()[1:]]
        if paths:
            inputs[paths[0]] = paths
    return inputs


def compiled_unit(source: Path, command: str, inputs: dict[Path, list[Path]]) -> Unit:
    """Leaves out the precompiled headers, which would hide a missing include."""
    flags = shlex.split(command)[1:]
    flags = flags[: flags.index("-o")]
    read = inputs[source]
    if "-Winvalid-pch" in flags:
        # Their flags come last, and end with the header that lists them.
        read = [*read, *inputs[Path(f"{flags[-1]}.cxx").resolve()]]
        flags = flags[: flags.index("-Winvalid-pch")]
    # Clang has no omp.h without libomp. GCC's serves, but for one attribute's argument.
    flags += [f"-idirafter{gcc_headers()}", "-D__malloc__(free)="]
    return Unit(source, [f"--config-file={CONFIGURATION}", "--", *flags], read)


def compiled_units(build: Path, files: set[Path]) -> list[Unit]:
    inputs = recorded_inputs(build)
    entries = json.loads((build / "compile_commands.json").read_text())
    commands = {resolved(build, entry["file"]): entry["command"] for entry in entries}
    # A source is a file of the project, or one that CMake wrote to include those of a folder.
    wanted = {path for path in files if path.suffix == ".cpp"}
    return [
        compiled_unit(source, commands[source], inputs)
        for source in commands.keys() & inputs.keys()
        if not wanted.isdisjoint(inputs[source])
    ]


def kernel_units(files: set[Path], compiled: list[Unit]) -> list[Unit]:
    """Kernels are compiled at run time, so they are checked as the emulator sees them."""
    kernels = sorted(path for path in files if path.is_relative_to(ROOT / "kernels"))
    included = {path for unit in compiled for path in unit.inputs}
    # These include their vendor's names, and only the real compilers can read them.
    vendors = {ROOT / "kernels/simt" / name for name in ("card.hpp", "cuda.hpp", "hip.hpp")}
    arguments = ["--", "-x", "c++-header", "-std=c++20", f"-I{ROOT}"]
    return [Unit(path, arguments, kernels) for path in set(kernels) - included - vendors]


def stamp_of(unit: Unit, version: str) -> Path:
    """The file whose presence says that the unit passed. Clones of the project share it."""
    command = f"{version} {unit.source} {unit.arguments}"
    key = hashlib.sha256(command.replace(str(ROOT), "").encode())
    for path in [CONFIGURATION, *unit.inputs]:
        key.update(content_hash(path))
    return CACHE / key.hexdigest()


def check(unit: Unit, stamp: Path) -> bool:
    # The flags are GCC's, so Clang's own opinions of them and of the code are not wanted.
    command = [TIDY, "--quiet", "--extra-arg=-w", str(unit.source), *unit.arguments]
    run = subprocess.run(command, check=False, capture_output=True, text=True)
    if run.returncode != 0:
        print(run.stdout + run.stderr, flush=True)
        return False
    # A stamp is named for the content at the start, which an edit since then has replaced.
    if all(path.stat().st_mtime < STARTED for path in [CONFIGURATION, *unit.inputs]):
        stamp.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("build", type=Path, help="a finished Ninja build")
    parser.add_argument("files", type=Path, nargs="+")
    options = parser.parse_args()

    files = {path.resolve() for path in options.files}
    units = compiled_units(options.build.resolve(), files)
    units += kernel_units(files, units)
    if not units:
        parser.error(f"{options.build} compiled none of the files")
    for path in sorted(files - {path for unit in units for path in (unit.source, *unit.inputs)}):
        print(f"not in this build, so not checked: {path.relative_to(ROOT)}")

    CACHE.mkdir(parents=True, exist_ok=True)
    # The version is on the first line; later ones name the processor.
    version = output_of(TIDY, "--version").splitlines()[0]
    # Those with the most headers go first, so that no long run is left to finish alone.
    units.sort(key=lambda unit: (-len(unit.inputs), unit.source))
    stale = [unit for unit in units if not stamp_of(unit, version).exists()]
    with ThreadPoolExecutor(options.jobs) as pool:
        outcomes = list(pool.map(lambda unit: check(unit, stamp_of(unit, version)), stale))
    failures = outcomes.count(False)
    print(f"{TIDY}: {len(units)} files, {len(units) - len(stale)} unchanged, {failures} at fault")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
