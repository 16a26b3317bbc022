"""The trader's plan: a text file beside the settings file, which a panel's feed reads."""

from pathlib import Path

from msgspec import Struct

from aggregator.desk.file import replace, version_of
from aggregator.desk.set_up import toml_text
from aggregator.desk.set_up.draft import Draft, Table
from aggregator.desk.set_up.refusal import Refusal, changed_meanwhile
from aggregator.modules.panel import MAX_LINES, MAX_TEXT_LENGTH

FEED = {"module": "panel", "source": "Plan.md"}


class Plan(Struct, kw_only=True, forbid_unknown_fields=True):
    text: str
    id: str  # of the file as the form showed it


def is_plan(table: Table) -> bool:
    return FEED.items() <= table.items()


def read(draft: Draft) -> Plan:
    data = _data(draft) or b""
    try:
        return Plan(text=data.decode("utf-8-sig"), id=version_of(data))
    except UnicodeDecodeError:
        raise Refusal("other", f"{_file(draft)} is not UTF-8 text. Save it as UTF-8.") from None


def save(draft: Draft, plan: Plan) -> None:
    """An empty plan takes its panel out."""
    text, before = plan.text.strip(), _data(draft)
    if len(text) > MAX_TEXT_LENGTH or len(text.splitlines()) > MAX_LINES:
        problem = f"A plan has at most {MAX_TEXT_LENGTH:,} characters, in {MAX_LINES} lines."
        raise Refusal("plan_too_long", problem, "text")
    is_unchanged = version_of(before or b"") == plan.id
    if not (is_unchanged and replace(_file(draft), before, f"{text}\n".encode())):
        raise changed_meanwhile()
    index = next((index for index, it in enumerate(draft.feeds) if is_plan(it)), None)
    if text and index is None:
        draft.save(toml_text.with_feed_added(draft.text, FEED))
    elif not text and index is not None:
        draft.save(toml_text.with_feed_changed(draft.text, index, None))


def _file(draft: Draft) -> Path:
    return draft.file.with_name(FEED["source"])


def _data(draft: Draft) -> bytes | None:
    return _file(draft).read_bytes() if _file(draft).exists() else None
