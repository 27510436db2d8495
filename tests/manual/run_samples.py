"""Compiles the C++ of the manual as one program, runs each page, and compares what it prints.

The blocks of a page run in turn, in an empty folder, and each sees the names of those before it.
docs/extending.md says how to mark a block.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pages import ROOT, Block, Page, read_manual

# So that a sample which names a card runs on any machine.
SUBSTITUTES = {'"cuda:0"': '"emu32"', '"cuda:1"': '"emu64"', '"offline:sm_90"': '"offline:emu32"'}
INCLUDE = re.compile(r"(?m)^#include .*$")
# The program prints this after each sample.
SEPARATOR = "\f"
COMPILER = [os.environ.get("CXX", "c++"), "-std=c++20", "-I.", "-Icore/include", "-Iio/include"]
WARNINGS = ["-Wall", "-Wextra", "-Werror", "-Wno-unused", "-Wno-missing-field-initializers"]
SECONDS_A_PAGE = 300


@dataclass
class Sample:
    code: Block
    output: Block | None = None


def samples_of(page: Page) -> list[Sample]:
    samples: list[Sample] = []
    for block in page.blocks:
        match block.marks:
            case ["cpp"]:
                samples.append(Sample(block))
            case ["output"] if samples and samples[-1].output is None:
                samples[-1].output = block
            case ["cpp", "kernel"] | ["cpp", "from", _]:
                pass
            case ["cpp" | "c++" | "cxx" | "cuda" | "output", *_]:
                sys.exit(f"{block}: nothing would check this block of `{' '.join(block.marks)}`")
    return samples


def located(block: Block, text: str) -> str:
    """The compiler's messages then point into the page."""
    return f'#line {block.line} "{block.page}"\n{text}\n'


def statements(sample: Sample) -> str:
    text = INCLUDE.sub("", sample.code.text).replace("int main() {", "{")
    for card, substitute in SUBSTITUTES.items():
        text = text.replace(card, substitute)
    return f"{{\n{located(sample.code, text)}std::cout.put({ord(SEPARATOR)}).flush();\n"


def program(pages: list[list[Sample]]) -> Iterator[str]:
    """Its argument is the number of the page to run."""
    yield '#include "tests/manual/prelude.hpp"'
    yield from sorted(
        {line for page in pages for s in page for line in INCLUDE.findall(s.code.text)}
    )
    for number, samples in enumerate(pages):
        yield f"void page_{number}() {{"
        yield from map(statements, samples)
        yield "}" * (len(samples) + 1)
    names = ", ".join(f"page_{number}" for number in range(len(pages)))
    yield f"int main(int, char** argv) {{ std::array{{{names}}}.at(std::stoul(argv[1]))(); }}"


def run_compiler(*arguments: str | Path) -> None:
    cache = ["ccache"] if shutil.which("ccache") else []
    if subprocess.run([*cache, *COMPILER, *WARNINGS, *arguments], cwd=ROOT).returncode != 0:
        sys.exit("a sample of the manual does not compile")


def agrees(expected: str, found: str) -> bool:
    """A page may wrap a line, and leave text out as `...`."""
    parts = " ".join(expected.split()).split("...")
    pattern = ".*".join(re.escape(part.strip()) for part in parts)
    return re.fullmatch(pattern, " ".join(found.split())) is not None


def faults_of(samples: list[Sample], command: list[str | Path]) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        run = subprocess.run(
            command,
            cwd=folder,
            env=os.environ | {"TOPOS_DEVICE": "cpu"},
            capture_output=True,
            text=True,
            timeout=SECONDS_A_PAGE,
        )
    *printed, _ = run.stdout.split(SEPARATOR)
    for sample, found in zip(samples, printed, strict=False):
        if sample.output and not agrees(sample.output.text, found):
            yield f"{sample.output}: the sample prints instead:\n{found}"
    if run.returncode != 0 or len(printed) != len(samples):
        last = samples[min(len(printed), len(samples) - 1)]
        yield f"{last.code}: the sample ended with status {run.returncode}:\n{run.stderr}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a finished build with shared libraries")
    build = parser.parse_args().build.resolve()
    folder = build / "manual"
    folder.mkdir(exist_ok=True)

    manual = read_manual()
    kernels = [
        block for page in manual for block in page.blocks if block.marks == ("cpp", "kernel")
    ]
    (folder / "kernels.cpp").write_text("".join(located(k, k.text) for k in kernels), "utf-8")
    run_compiler("-fsyntax-only", folder / "kernels.cpp")

    pages = [samples for page in manual if (samples := samples_of(page))]
    (folder / "samples.cpp").write_text("\n".join(program(pages)), "utf-8")
    run_compiler("-c", folder / "samples.cpp", "-o", folder / "samples.o")
    libraries = [f"-L{build / 'lib'}", f"-Wl,-rpath,{build / 'lib'}", "-ltopos_io", "-ltopos_gpu"]
    run_compiler(folder / "samples.o", *libraries, "-o", folder / "samples")

    faults = [
        fault
        for number, samples in enumerate(pages)
        for fault in faults_of(samples, [folder / "samples", str(number)])
    ]
    samples = [sample for page in pages for sample in page]
    compared = sum(sample.output is not None for sample in samples)
    summary = f"samples: {len(samples)} run, {compared} outputs compared, {len(faults)} faults"
    print(*faults, summary, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
