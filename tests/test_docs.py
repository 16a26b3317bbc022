"""The manual is checked against the product: its examples run, and its tables are complete."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from datetime import UTC, datetime

import msgspec
import pytest

from aggregator import modules, render
from aggregator.core.wire import Status
from aggregator.modules import Gex
from aggregator.modules.fields import Record, State
from aggregator.modules.registry import Registry
from aggregator.text import duration
from tests.lookups.conftest import Running
from tests.support import ROOT, require

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


def read(name):
    return (ROOT / name).read_text("utf-8")


def blocks(name, language):
    found = re.findall(rf"^ *```{language}\n(.*?)^ *```", read(name), re.DOTALL | re.MULTILINE)
    return list(map(textwrap.dedent, found))


@pytest.mark.parametrize(
    "page",
    ["README.md", *(f"docs/reference/{it}.md" for it in ("python", "prompt", "changes"))],
)
def test_the_python_examples_run(served, page):
    printed = [
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | served.env)
        for code in blocks(page, "python")
    ]
    assert b"# Live context" in printed[-1]


def test_the_example_module_is_the_file_and_passes_its_test():
    module, test, declared, attended, looked_up = blocks("docs/reference/modules.md", "python")
    exec(declared + looked_up, names := {})
    pivots = names["Pivots"](symbol="ES", pivot=5010)
    assert (
        "- Pivot: 5,010.00"
        in render([pivots], datetime.now(UTC), modules=[names["MODULE"]]).markdown
    )
    with contextlib.ExitStack() as stack:
        desk = Running(stack, [names["MODULE"]])
        desk.publish(pivots)
        assert [fact.value for fact in desk.lookup("pivot", symbol="ES").facts] == [5010]
    exec(attended, names)
    odd = render(
        [names["Pivots"](symbol="ES", pivot=0)], datetime.now(UTC), modules=[names["MODULE"]]
    )
    assert [it.text for it in odd.attention] == ["Pivots: Its pivot is 0.00."]
    assert module == read("docs/examples/breadth.py")
    subprocess.run([sys.executable, "-B", "-c", test], cwd=ROOT / "docs" / "examples", check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_for_any_shell_work_in_windows_powershell(page):
    commands = blocks(page, "sh") + blocks(page, "powershell")
    commands += re.findall(r"^ {4,}(aggregator .*)", read(page), re.MULTILINE)
    commands += re.findall(r"`(aggregator [^`\n]*)`", read(page))
    posix = r"[<>&]|\\$|^\s*(export|source|sudo|\w+=\S*|\./\S+\.sh) |activate"
    for line in "\n".join(commands).splitlines():
        unquoted = re.sub(r"""'[^']*'|"[^"]*"|#.*""", "", line)
        assert not re.search(posix, unquoted), line
    assert "Scripts\\activate" not in read(page)


def test_the_protocols_table_is_the_structs():
    types = {name: getattr(modules, name) for name in modules.__all__}
    common = State.__struct_fields__
    for name, kind in types.items():
        if kind is State or not (isinstance(kind, type) and issubclass(kind, Record)):
            continue
        module = Registry().get(name.lower())
        fields = [field for field in msgspec.structs.fields(kind) if field.name not in common]
        listed = ", ".join(f"**{f.name}**" if f.required else f.name for f in fields)
        head = f"`{module.name}` | {duration(module.stale_after_s)}" if module else f"`{name}` |"
        assert f"{head} | {listed} |" in read("docs/reference/protocol.md")


def test_operations_lists_every_log_event_and_status_field():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "aggregator").rglob("*.py"))
    logged = r'(?:(?:info|warning|error|exception)\(|"(?:info|warning|error)",)\s*"(\w+\.\w+)"'
    events = set(re.findall(logged, source))
    assert len(events) > 15
    page = read("docs/reference/operations.md")
    assert {
        name for name in (*events, *Status.__struct_fields__) if f"`{name}`" not in page
    } == set()


def test_the_jq_lines_answer_their_questions(served, tmp_path):
    require(shutil.which("jq") and shutil.which("sh"), "jq")
    with served.publisher() as bus:
        served.snapshot(after=bus.publish(Gex(symbol="SPX")))
    served.process.wait_for("snapshot.served")
    refusal = {"event": "update.rejected", "level": "warning", "topic": "gex", "field": "v"}
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, [*served.process.log, refusal])))
    for line in re.findall(r"^jq .*", read("docs/reference/operations.md"), re.MULTILINE):
        answer = subprocess.check_output(["sh", "-c", line], cwd=tmp_path, text=True)
        assert answer.strip() not in ("", "null"), line
