"""Checks what the manual refers to: its links, the sources that it names or quotes, and that it
names every page and every public function that is no template."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from pages import ROOT, Page, read_manual, read_page

LINK = re.compile(r"\]\(([^)\s]+)\)")
SOURCE = re.compile(
    r"`((?:backends|bench|cli|cmake|core|examples|fuzz|io|kernels|scripts|tests)/[\w./-]*)[` ]"
)


def anchors(page: Page) -> set[str]:
    """As GitHub makes them."""
    titles = re.findall(r"(?m)^#+ (.*)$", page.prose)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def place(page: Page, found: re.Match[str]) -> str:
    line = page.prose.count("\n", 0, found.start()) + 1
    return f"{page.path}:{line}"


def broken_links(page: Page, pages: dict[Path, Page]) -> Iterator[str]:
    for link in LINK.finditer(page.prose):
        if "://" in link[1]:
            continue
        name, _, anchor = link[1].partition("#")
        target = (ROOT / page.path.parent / (name or page.path.name)).resolve()
        if not target.exists():
            yield f"{place(page, link)}: there is no file {name}"
        elif anchor and (target not in pages or anchor not in anchors(pages[target])):
            yield f"{place(page, link)}: {target.name} has no heading #{anchor}"


def absent_sources(page: Page) -> Iterator[str]:
    for source in SOURCE.finditer(page.prose):
        if not (ROOT / source[1]).exists():
            yield f"{place(page, source)}: there is no {source[1]}"


def stale_quotations(page: Page) -> Iterator[str]:
    for block in page.blocks:
        if block.marks[:2] == ("cpp", "from"):
            source = ROOT.joinpath(*block.marks[2:])
            if not source.is_file():
                yield f"{block}: there is no file {source.relative_to(ROOT)}"
            elif "".join(block.text.split()) not in "".join(source.read_text("utf-8").split()):
                yield f"{block}: this is not in {source.relative_to(ROOT)}"


def public_functions() -> set[str]:
    """Those that the public headers export or define inline, outside the namespace `detail`."""
    headers = "".join(path.read_text("utf-8") for path in ROOT.glob("*/include/topos/*.hpp"))
    public = re.sub(r"(?ms)^namespace (\S*detail\S*) \{$.*?^\}  // namespace \1$", "", headers)
    return set(re.findall(r"(?m)^(?:TOPOS_API|inline|constexpr) [^(=;]*\s(\w+)\(", public))


def omissions(readme: Page, others: list[Page]) -> Iterator[str]:
    for page in others:
        if f"]({page.path})" not in readme.prose:
            yield f"{readme.path}: there is no link to {page.path}"
    spans = " ".join(span for page in others for span in re.findall(r"`[^`]+`", page.prose))
    named = set(re.findall(r"\w+", spans))
    for name in sorted(public_functions() - named):
        yield f"docs: no page names the function {name}"


def main() -> int:
    manual = read_manual()
    changelog = read_page(Path("CHANGELOG.md"))
    pages = {ROOT / page.path: page for page in (*manual, changelog)}
    faults = [*omissions(manual[0], manual[1:]), *broken_links(changelog, pages)]
    for page in manual:
        faults += [*broken_links(page, pages), *absent_sources(page), *stale_quotations(page)]
    print(*faults, f"references: {len(manual)} pages, {len(faults)} faults", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
