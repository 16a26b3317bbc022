from structlog.testing import capture_logs

from aggregator.bus.log import ThrottledLog


def test_repeats_are_counted_and_hide_no_other_subject():
    log = ThrottledLog(0)
    with capture_logs() as lines:
        for source in range(1000):
            log("warning", "update.rejected", topic="gex", source=source)
        log("warning", "update.rejected", topic="chart")
        log.tick(9)
        assert [line["topic"] for line in lines] == ["gex"] * 3 + ["chart"]
        log.tick(10)
        log.tick(20)
    assert [(line["source"], line["repeats"]) for line in lines[4:]] == [(999, 997)]


def test_ever_new_subjects_are_bounded_too():
    log = ThrottledLog(0)
    with capture_logs() as lines:
        for key in range(1000):
            log("info", "topic.first_data", topic=key)
        log.flush()
    assert (len(lines), sum(line.get("repeats", 1) for line in lines)) == (41, 1000)


def test_the_last_line_about_a_flapping_subject_is_its_true_state():
    log = ThrottledLog(0)
    with capture_logs() as lines:
        for event in ["publisher.silent", "publisher.back"] * 9 + ["publisher.silent"]:
            log("info", event, topic="gex")
        log.flush()
    assert lines[-1]["event"] == "publisher.silent"
