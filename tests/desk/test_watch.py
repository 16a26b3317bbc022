"""When a saved settings file counts, on a clock that the test turns."""

import os
from datetime import date

import pytest
from structlog.testing import capture_logs

from aggregator.desk.watch import LONG_REST_S, NOT_APPLIED, POLL_S, REST_S, SettingsWatch
from tests.connectors.test_files import write
from tests.connectors.test_health import MARCH_2

FLOOR = "[accounts.A]\ndrawdown_floor = 48000\n"
FEED = '[[feed]]\nmodule = "gex"\nsource = "gex.json"\n'
BRIEFLY, LONG = REST_S + 3 * POLL_S, LONG_REST_S + 3 * POLL_S


class Watched(SettingsWatch):
    def __init__(self, file, text=FLOOR + FEED):
        write(file, text, MARCH_2)
        super().__init__(file)
        self.now = 0.0
        self.wait(BRIEFLY)

    def wait(self, seconds):
        until = self.now + seconds
        while self.now < until:
            self.now += POLL_S
            self.look(self.now)


@pytest.fixture
def watch(tmp_path):
    with capture_logs() as log:
        watch = Watched(tmp_path / "desk.toml")
        watch.log = log
        yield watch


@pytest.mark.parametrize("part", [None, "", FLOOR, FLOOR + FEED[:12]])
def test_a_file_in_the_middle_of_being_saved_changes_nothing(watch, part):
    before = watch.good
    if part is None:
        watch.file.unlink()
    else:
        watch.file.write_text(part, newline="")
    watch.wait(LONG_REST_S - 3 * POLL_S)
    assert watch.good is before
    watch.file.write_text(FLOOR + FEED)
    watch.wait(LONG)
    assert (watch.good, watch.mistake, watch.log) == (before, "", [])
    assert watch.good is not before  # a key may have been stored


def test_a_file_that_stays_short_counts(watch):
    watch.file.write_text("")
    watch.wait(LONG)
    assert (watch.good.feed, watch.mistake) == ((), "")


def test_one_that_is_renamed_into_place_needs_no_long_rest(watch):
    write(watch.file, FLOOR)
    watch.wait(BRIEFLY)
    assert watch.good.feed == ()


@pytest.mark.parametrize("text", [None, "[[feed", "[acounts.A]", '[[feed]]\ntype = "nobody"'])
def test_a_mistake_is_logged_once_and_makes_no_typed_figure_new(watch, text):
    before = watch.good
    if text is None:
        watch.file.unlink()
    else:
        watch.file.write_text(text)
    watch.wait(2 * LONG)
    assert watch.good is before
    assert [line["event"] for line in watch.log] == ["settings.not_applied"]
    watch.file.write_text(FEED + FLOOR + FEED)
    watch.wait(BRIEFLY)
    assert (len(watch.good.feed), watch.mistake) == (2, "")
    assert watch.good.accounts["A"].drawdown_floor_date == date(2026, 3, 2)


@pytest.mark.parametrize(
    ("table", "kind", "why"),
    [
        ('type = "Canary"', "of an unknown kind", "wrong `type`"),
        ('type = "topstepx"\nadress = "Canary"', "TopstepX", "is `address` meant?"),
        ('module = "news"\nsorce = "Canary"', "news", "is `source` meant?"),
        ('module = "news"\nsource = "Canary\\u0000"', "news", "wrong `source`"),
        ("module = [1]", "of an unknown kind", "wrong `module`"),
    ],
)
def test_a_wrong_source_is_refused_at_a_save_and_left_out_at_the_start(watch, table, kind, why):
    before = watch.good
    watch.file.write_text(f"[[feed]]\n{table}\n{FEED}{FLOOR}")
    watch.wait(LONG_REST_S - 3 * POLL_S)
    assert not watch.notice  # it may be half saved
    watch.wait(2 * LONG)
    assert [line["event"] for line in watch.log] == ["settings.not_applied"]
    assert watch.good is before and watch.notice == NOT_APPLIED
    started = SettingsWatch(watch.file)
    assert started.good == before
    assert started.notice.startswith(f"Source 1 ({kind}) is not running, because")
    assert why in started.notice and "Canary" not in started.notice


def test_a_typo_does_not_stop_a_running_source(watch):
    before = watch.good
    watch.file.write_text(FLOOR + FEED + "sorce = 1\n")
    watch.wait(LONG)
    assert watch.good is before and watch.notice == NOT_APPLIED


def test_a_table_that_was_wrong_at_the_start_holds_up_no_other_change(tmp_path):
    wrong = '[[feed]]\ntype = "nobody"\n'
    with capture_logs():
        watch = Watched(tmp_path / "desk.toml", FLOOR + wrong)
        watch.file.write_text(FLOOR + FEED + wrong)
        watch.wait(BRIEFLY)
    assert len(watch.good.feed) == 1 and watch.notice.startswith("Source 2 (of an unknown kind)")


def test_wrong_limits_are_said_and_make_no_floor_new(watch):
    before = watch.good
    watch.file.write_text(FLOOR + "daily_los_limit = 500\n" + FEED)
    watch.wait(LONG)
    started = SettingsWatch(watch.file)
    assert (watch.good, started.good.accounts, started.good.feed) == (before, {}, before.feed)
    assert watch.notice == NOT_APPLIED
    assert started.notice.startswith('The limits set for account "A" are not applied')
    assert "is `daily_loss_limit` meant?" in started.notice
    watch.file.write_text(FLOOR + "daily_loss_limit = 500\n" + FEED)
    watch.wait(BRIEFLY)
    limits = watch.good.accounts["A"]
    assert (limits.daily_loss_limit, limits.drawdown_floor_date) == (500, date(2026, 3, 2))
    assert not watch.notice


def test_a_changed_figure_is_as_new_as_its_save(watch):
    watch.file.write_text(FLOOR.replace("48", "49") + FEED)
    os.utime(watch.file, (MARCH_2 + 86_400,) * 2)
    watch.wait(BRIEFLY)
    assert watch.good.accounts["A"].drawdown_floor_date == date(2026, 3, 3)


def test_the_log_names_what_needs_a_restart(watch):
    watch.file.write_text('tz = "UTC"\n' + FLOOR + FEED)
    watch.wait(BRIEFLY)
    assert [(it["event"], it["settings"]) for it in watch.log] == [
        ("settings.need_restart", ["tz"])
    ]
