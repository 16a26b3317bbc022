"""Runs every check, in the order of the report."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path

from aggregator.core.snapshot import entries_of
from aggregator.core.wire import Status
from aggregator.desk.doctor import computer, ports
from aggregator.desk.doctor.check import Check
from aggregator.desk.doctor.clock import check_clock
from aggregator.desk.doctor.engine import check_engine
from aggregator.desk.doctor.journal import check_journal
from aggregator.desk.doctor.settings import read_settings, unusable
from aggregator.desk.doctor.sources import Source, SourceExam
from aggregator.desk.file import desk_file
from aggregator.desk.indicator import FILE_NAME, indicator
from aggregator.desk.settings import Settings, VendorTable
from aggregator.desk.topics import topics_by_feed
from aggregator.feeds.vendors.connector import OLD_INDICATOR

AT_ONCE = 3  # sources, each of which may take a process

Report = Callable[[Check], object]


async def examine(
    config: Path | None, with_flags: Callable[[Settings], Settings], page_port: int, report: Report
) -> None:
    """Without `config`, it takes the file of the `start` that runs, or else the usual one."""
    for name, check in (
        ("Versions", computer.check_versions),
        ("Extras", computer.check_extras),
        ("Data folder", computer.check_data_folder),
    ):
        with _finishing(name, report):
            report(check())
    with _finishing("Desk", report):
        await _examine_desk(config, with_flags, page_port, report)
    with _finishing("Engine", report):
        report(await check_engine())


async def _examine_desk(
    config: Path | None, with_flags: Callable[[Settings], Settings], page_port: int, report: Report
) -> None:
    start = ports.started()
    file = start.file if start and not config else desk_file(config)
    loaded, of_file = read_settings(file)
    if start and of_file.verdict == "to do":
        advice = "Put it back, or stop your desk and start it again to set up anew."
        of_file = Check(of_file.name, "failed", "The running desk's file is missing.", advice)
    settings = with_flags(loaded or Settings())
    refusal = None if of_file.verdict == "failed" else unusable(settings)
    report(refusal or of_file)
    if refusal or (of_file.verdict == "failed" and not start):
        for name in ("Ports", "Sources", "Clock", "Journal"):
            report(Check(name, "not tried", "The settings must be mended first."))
        return

    # With no `start`, what answers for a named file is taken to be its `serve`.
    is_ours = start.file == file.resolve() if start else config is not None
    answer = ports.status_of(settings)
    report(ports.check_ports(settings, page_port, start, answer, is_ours))
    status = answer if is_ours else None

    sources = []
    async for source in _sources(settings, status):
        sources.append(source)
        report(source.check)
    if of_file.verdict == "failed":
        report(Check("Sources", "not tried", "The settings must be mended first."))
    elif not sources:
        advice = "Add one on the page of `aggregator start`."
        report(Check("Sources", "to do", "There is none yet.", advice))
    with _finishing("NinjaTrader indicator", report):
        told = [it.markdown for it in sources] + (_fresh_notes(settings) if status else [])
        if check := _check_indicator(settings, any(OLD_INDICATOR in it for it in told)):
            report(check)
    with _finishing("Clock", report):
        report(check_clock(sources, _markdown(settings) if status else ""))
    with _finishing("Journal", report):
        if loaded or status:
            report(check_journal(settings, status))
        else:
            report(Check("Journal", "to do", "There is none yet.", of_file.advice))


async def _sources(settings: Settings, status: Status | None) -> AsyncIterator[Source]:
    topics = topics_by_feed(settings) if status else [[] for _ in settings.feed]
    yielded = topics_by_feed(settings, yielded=True) if status else topics
    turns = asyncio.Semaphore(AT_ONCE)

    async def one(number: int) -> Source:
        exam, crashes = SourceExam(settings, number), list[Check]()
        async with turns:
            with _finishing(exam.name, crashes.append):
                return await exam.run(status, topics[number - 1], yielded[number - 1])
        return Source(crashes[0])

    for task in [asyncio.create_task(one(n)) for n in range(1, len(settings.feed) + 1)]:
        yield await task


def _markdown(settings: Settings) -> str:
    with settings.client(ports.ANSWER_S) as client, client.quietly() as quiet:
        return quiet.snapshot().markdown


def _fresh_notes(settings: Settings) -> list[str]:
    """The accounts' own, since the Markdown may have no room for them."""
    with settings.client(ports.ANSWER_S) as client, client.quietly() as quiet:
        accounts = entries_of(quiet.snapshot(only=["account"])).get("account", [])
    live = (it for it in accounts if it.basis.condition == "fresh" and not it.is_shared)
    return [it.state.note or "" for it in live]


def _check_indicator(settings: Settings, is_old_running: bool) -> Check | None:
    """None on a desk that has nothing to do with NinjaTrader."""
    name, state = "NinjaTrader indicator", indicator().state
    tables = [feed.table for feed in settings.feed if isinstance(feed, VendorTable)]
    is_used = any(table["type"] == "ninjatrader" for table in tables)
    advice = "Install it from the set-up page of `aggregator start`, and follow the steps there."
    if state in ("current", "no_ninjatrader") and is_old_running:
        compile_it = "In NinjaTrader, open New > NinjaScript Editor, and press F5 to compile."
        steps = compile_it if state == "current" else advice
        return Check(name, "warning", f"NinjaTrader still runs an older {FILE_NAME}.", steps)
    if state == "current":
        return Check(name, "ok", f"{FILE_NAME} is this release's.")
    if state == "outdated":
        return Check(name, "warning", f"{FILE_NAME} is out of date, or was edited.", advice)
    if state == "missing":
        return Check(name, "failed" if is_used else "to do", "It is not installed.", advice)
    if is_used:
        return Check(name, "not tried", "Your Documents folder has no NinjaTrader 8 folder.")
    return None


@contextlib.contextmanager
def _finishing(name: str, report: Report) -> Iterator[None]:
    """A check that breaks costs no other, and neither its message nor its paths are shown."""
    try:
        yield
    except BrokenPipeError:
        raise
    except Exception as error:
        finding = f"The check itself broke ({type(error).__name__})."
        report(Check(name, "failed", finding, "Please report it, with this output."))
