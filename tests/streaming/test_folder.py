"""`update` on a folder: each event is learnt once, or is in `bad_events` once."""

import gzip
import os
import time
from functools import partial

import pytest

from acu_spark import cli
from acu_spark.commands.update import arrivals, folder
from acu_spark.errors import AcuError
from acu_spark.spark.catalog import answer
from acu_spark.storage.runs import Manifest
from tests import in_process, streams, support
from tests.streams import events, history

T = 1_700_000_000
HEADER = "user,item,rating,timestamp\n"
ROWS = [f"7777,{item},{item % 4 + 1}.5,{T + item}\n" for item in range(1, 7)]
LEARNT = [(item, item % 4 + 1.5, T + item) for item in range(1, 7)]


@pytest.fixture
def inbox(tmp_path):
    (path := tmp_path / "events").mkdir()
    return path


@pytest.fixture
def output(tmp_path):
    return tmp_path / "output"


@pytest.fixture
def update(model, inbox, output):
    options = {"model": model, "events": inbox, "output": output, "learner": "brismf"}
    return partial(in_process.run, "update", once=True, **options)


def counts(output):
    found = streams.metrics(output)
    assert found["bad_events"] == len(support.table(output, "bad_events"))
    return found["events"], found["stale_events"], found["bad_events"]


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def test_a_folder_of_mixed_and_broken_files(spark, tmp_path, model, capsys):
    inbox, output = tmp_path / "new events", tmp_path / "out"
    (inbox / "day=1").mkdir(parents=True)
    command = ["update", f"--model={model}", f"--events={inbox}", f"--output={output}", "--once"]
    with in_process.stages():
        cli.main(command)
    assert streams.metrics(output)["events"] == 0

    header = "userId,movieId,rating,timestamp\n"
    (inbox / "a 1%20.csv").write_text(f"{header}7777,1,5,{T}\n7777,2,oops,{T}\n7777,4,1,{T},x\n")
    (inbox / "b.csv").write_text("what,is\nthis,file\n")
    (inbox / "c.parquet").write_bytes(b"PAR1 and no more")
    whole = gzip.compress((header + "".join(f"{at},1,5,5\n" for at in range(50_000))).encode())
    (inbox / "d.csv.gz").write_bytes(whole[: len(whole) // 2])
    (inbox / "e.json").write_text(
        f'{{"user": 7777, "item": 3, "rating": 2, "ts": {T + 1}}}\n{{no\n'
    )
    (inbox / "_draft.csv").write_text(f"{header}7777,9,5,{T}\n")
    events((7777, 9001, 4.0, T + 2)).to_parquet(inbox / "day=1/f.parquet")
    cli.main(command)
    assert [row[:2] for row in history(output, 7777)] == [(1, 5), (3, 2), (9001, 4)]
    reasons = support.table(output, "bad_events")["reason"]
    assert len(reasons) == 6
    assert reasons.str.contains("cannot be read").sum() == 3

    for at, rating in enumerate((5, 1)):
        (inbox / f"old{at}.csv").write_text(f"user,item,rating\n7777,1,{rating}\n")
        os.utime(inbox / f"old{at}.csv", (1000 + at, 1000 + at))
    with in_process.stages():
        cli.main(command)
    assert "5 events" in capsys.readouterr().out
    question = "SELECT ratings, acu_id >= 0 FROM user_factors JOIN user_acus USING (user_id) "
    question += "WHERE user_id = 7777"
    assert answer(spark, Manifest.open(output), question, "csv").splitlines()[1:] == [
        '"[2.0, 4.0, 1.0]",True'
    ]


def test_a_file_that_is_completed_later_gives_each_row_once(update, inbox, output):
    whole = "".join([HEADER, ROWS[0], "7777,9,oops,5\n", *ROWS[1:]])
    cut_at = whole.index(ROWS[3]) + len(ROWS[3]) - 4
    for length, learnt, bad in ((7, 0, 1), (cut_at, 3, 2), (len(whole) - 1, 6, 1), (None, 6, 1)):
        (inbox / "a.csv").write_text(whole[:length])
        update()
        assert counts(output) == (learnt, 0, bad)
    assert history(output, 7777) == LEARNT


def test_a_last_row_that_may_be_whole_waits_until_its_file_is_quiet(
    update, inbox, output, monkeypatch
):
    (inbox / "short.csv").write_text("user,item,rating\n7777,1,2.5\n7777,2,4")
    (inbox / "time.csv").write_text(HEADER + ROWS[2] + ROWS[3][:-3])
    (inbox / "whole.json").write_text('{"user": 7777, "item": 5, "rating": 3}')
    update()
    assert counts(output) == (3, 0, 2)
    later = time.time() + folder.QUIET_SECONDS
    monkeypatch.setattr(folder.time, "time", lambda: later)
    update()
    assert counts(output) == (4, 0, 1)
    assert "ends in a cut row" in support.table(output, "bad_events")["reason"].item()


def test_a_new_file_under_an_old_name_is_learnt_and_a_renamed_one_is_not(update, inbox, output):
    (inbox / "a.csv").write_text(HEADER + ROWS[0] + ROWS[1])
    (inbox / "b 10:30.csv.tmp").write_text(HEADER + ROWS[2])
    whole = events((7777, 6, 3.5, T + 6)).to_parquet()
    (inbox / "c.parquet").write_bytes(whole[:100])
    update()
    assert counts(output) == (3, 0, 1)
    (inbox / "a.csv").rename(inbox / "a.csv.1")
    (inbox / "a.csv").write_text(HEADER + ROWS[3])
    (inbox / "b 10:30.csv.tmp").rename(inbox / "b 10:30.csv").write_text(HEADER + ROWS[2] + ROWS[4])
    (inbox / "c.parquet").write_bytes(whole)
    update()
    age(inbox / "a.csv", 5)
    update()
    assert counts(output) == (6, 0, 0)
    assert history(output, 7777) == LEARNT


def test_a_file_that_grows_while_it_is_read_gives_each_row_once(update, inbox, output, monkeypatch):
    (inbox / "a.csv").write_text(HEADER + ROWS[0])
    rows = iter(ROWS[1:])

    def while_writing(*arguments):
        with open(inbox / "a.csv", "a") as file:
            file.write(next(rows))
        return arrivals.read_files(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(folder, "read_files", while_writing)
        update()
    update()
    assert counts(output) == (3, 0, 0)


@pytest.mark.parametrize("wrong", [{"rating_column": "stars"}, {"timestamp_column": "note"}])
def test_a_wrong_option_uses_no_file_up(update, inbox, output, wrong):
    (inbox / "a.csv").write_text(f'{HEADER[:-1]},note\n{ROWS[0][:-1]},"a, b"\n')
    update(**wrong)
    update(**wrong)
    assert counts(output) == (0, 0, 1)
    update()
    assert counts(output) == (1, 0, 0)


def test_files_without_times_are_read_together_and_learnt_in_order(
    update, inbox, output, monkeypatch
):
    for number in range(8):
        rows = "".join(f"7777,{item},{number / 2 + 1}\n" for item in range(1, 9 - number))
        (path := inbox / f"{9 - number}.csv").write_text(f"user,item,rating\n{rows}")
        age(path, 100 - number)
    checks = []
    check = arrivals.check_events
    monkeypatch.setattr(arrivals, "check_events", lambda *all: checks.append(1) or check(*all))
    update()
    assert len(checks) == 1
    assert {row[:2] for row in history(output, 7777)} == {(8 - at, at / 2 + 1) for at in range(8)}


def test_a_job_that_stops_between_batches_carries_on(update, inbox, output, monkeypatch):
    for number, row in enumerate(ROWS[:3]):
        (inbox / f"{number}.csv").write_text(HEADER + row)
    learn = folder.learn

    def stopping(*arguments):
        learn(*arguments)
        raise AcuError("Stopped.")

    with monkeypatch.context() as patch:
        patch.setattr(folder, "learn", stopping)
        with pytest.raises(AcuError, match="Stopped"):
            update(files_per_batch=1)
    update(files_per_batch=1)
    assert (streams.metrics(output)["batches"], *counts(output)) == (3, 3, 0, 0)
