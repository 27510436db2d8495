"""The check of the public headers, on small ones with planted faults."""

import tempfile
import unittest
from pathlib import Path

from exports import header_faults

PRELUDE = """
#define TOPOS_API __attribute__((visibility("default")))
namespace std { struct exception {}; template <class T> struct vector {}; }
"""
# Each needs the mark in the place of `@`, and has a name that the complaint must give.
DECLARATIONS = {
    "@ void f();": "topos::f",
    "@ auto f(int) -> std::vector<int>;": "topos::f",
    "TOPOS_API void f(int); @ void f(long);": "topos::f",
    "@ extern const int kX;": "topos::kX",
    "struct @ S { static const int kX; };": "topos::S::kX",
    "struct @ S { void f(); };": "topos::S::f",
    "struct @ S { ~S(); };": "topos::S::~S",
    "struct S { struct @ Inner { void f(); }; };": "topos::S::Inner::f",
    "struct TOPOS_API S { friend @ void f(S); };": "the friend of topos::S, f",
    "struct @ Failure : std::exception {};": "topos::Failure",
    "namespace detail { @ void f(); }": "topos::detail::f",
}


def faults(text: str) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        header = Path(folder) / "core/include/topos/planted.hpp"
        header.parent.mkdir(parents=True)
        header.write_text(f"{PRELUDE}namespace topos {{ {text} }}")
        return list(header_faults(Path(folder)))


class Exports(unittest.TestCase):
    def test_a_declaration_fails_without_the_mark_and_passes_with_it(self) -> None:
        for text, name in DECLARATIONS.items():
            with self.subTest(text):
                self.assertEqual(faults(text.replace("@", "")), [f"{name} lacks TOPOS_API"])
                self.assertEqual(faults(text.replace("@", "TOPOS_API")), [])

    def test_what_a_header_defines_needs_no_mark(self) -> None:
        text = """
            inline constexpr int kX = 1;
            template <class T> void f(T);
            struct S {
              S() = default;
              S(const S&) = delete;
              virtual void g() = 0;
              void h();
              friend void k(S&) {}
              static constexpr int kY = 2;
            };
            inline void S::h() {}
        """
        self.assertEqual(faults(text), [])
