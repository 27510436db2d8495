"""The check of the layers, on small trees with planted faults."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECK = Path(__file__).resolve().with_name("layers.py")
SOUND = {
    "core/upcalls.hpp": "namespace topos { void run(); }\n",
    "core/tensor/low.hpp": "namespace topos { void low(); }\n",
    "core/tensor/low.cpp": '#include "core/upcalls.hpp"\nnamespace topos { void low() { run(); } }',
    "core/plan/high.hpp": "namespace topos { void high(); }\n",
    "core/plan/high.cpp": '#include "core/tensor/low.hpp"\n'
    "namespace topos { void run() {} void high() { low(); } }",
}


def check(files: dict[str, str]) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        commands = [
            {"directory": str(root), "file": str(file), "command": f"c++ -I. -o {i}.o -c {file}"}
            for i, file in enumerate(root.rglob("*.cpp"))
        ]
        for command in commands:
            subprocess.run(command["command"].split(), cwd=root, check=True)
        (root / "compile_commands.json").write_text(json.dumps(commands))
        arguments = [sys.executable, str(CHECK), folder, "--root", folder]
        return subprocess.run(arguments, capture_output=True, text=True, check=False)


class Layers(unittest.TestCase):
    def assert_fails(self, path: str, text: str, message: str) -> None:
        run = check(SOUND | {path: text})
        self.assertEqual(run.returncode, 1)
        self.assertIn(message, run.stdout)

    def test_downward_uses_and_named_upcalls_pass(self) -> None:
        self.assertEqual(check(SOUND).returncode, 0)

    def test_an_upward_include_fails(self) -> None:
        for name in ('"core/plan/high.hpp"', "<core/plan/high.hpp>", '"../plan/high.hpp"'):
            self.assert_fails("core/ops/a.hpp", f"#  include {name}", "stands above it")

    def test_an_upward_symbol_fails(self) -> None:
        text = "namespace topos { void high(); void op() { high(); } }"
        self.assert_fails("core/ops/a.cpp", text, "core/ops/ uses topos::high()")

    def test_a_folder_in_no_layer_fails(self) -> None:
        self.assert_fails("core/new/a.hpp", "", "it is in no layer")
