"""Which files an input stands for."""

import json
import os
import shutil
from collections import Counter

import pytest

from acu_spark.errors import AcuError
from acu_spark.ingest.locate import locate
from acu_spark.storage import files
from tests.ingest.reading import saved

RATINGS = "user,item,rating\n1,2,3\n"


def filled(folder, *names):
    for name in names:
        saved(folder, name, RATINGS)


def found(folder, given="", kind="ratings", output="output"):
    located = locate(str(folder / given), f"--{kind}", kind, str(folder / output))
    return [os.path.relpath(path, folder) for path in located.paths]


def test_a_download_gives_all_its_ratings(tmp_path):
    filled(tmp_path, "ratings.csv", "ratings_2024.csv", "today.csv", "_old.csv")
    saved(tmp_path, "movies.csv", "item,title\n2,Two\n")
    saved(tmp_path, "tags.csv", "user,item,tag\n1,2,fun\n")
    assert found(tmp_path) == ["ratings.csv", "ratings_2024.csv", "today.csv"]
    assert found(tmp_path, kind="items") == ["movies.csv"]
    others, hidden = locate(str(tmp_path), "--ratings", "ratings", "output").notes
    assert "leaves out tags.csv" in others
    assert "leaves out _old.csv" in hidden


def test_latest_is_skipped_only_if_a_job_wrote_it(tmp_path, model):
    filled(tmp_path, "a.csv", "latest/b.csv")
    assert found(tmp_path, output="") == ["a.csv", "latest/b.csv"]
    shutil.copytree(model / "runs", tmp_path / "runs", symlinks=True)
    shutil.copy(model / "manifest.json", tmp_path)
    assert found(tmp_path) == ["a.csv", "latest/b.csv"]
    shutil.rmtree(tmp_path / "latest")
    shutil.copytree(model / "latest", tmp_path / "latest")
    assert found(tmp_path) == ["a.csv"]


def stream_log(folder, batch, *names):
    entries = (json.dumps({"path": f"file:///elsewhere/{name}", "action": "add"}) for name in names)
    saved(folder, f"_spark_metadata/{batch}", "\n".join(["v1", *entries]))


def test_a_streams_log_says_which_files_count(tmp_path):
    filled(tmp_path, *(f"day=1/{name}.csv" for name in ("expired", "a b", "c", "failed")))
    stream_log(tmp_path, "8", "day=1/expired.csv")
    stream_log(tmp_path, "9.compact", "day=1/a%20b.csv")
    stream_log(tmp_path, "10", "day=1/c.csv")
    for given in ("", "day=1", "*", "*/*.csv"):
        assert found(tmp_path, given) == ["day=1/a b.csv", "day=1/c.csv"]


def test_databricks_markers_say_which_files_count(tmp_path):
    old, new, failed, running = (f"part-{at}-tid-{tid}-x.csv" for at, tid in enumerate("1223"))
    filled(tmp_path, old, new, failed, running, "uploaded.csv", "_started_2", "_started_3")
    saved(tmp_path, "_committed_1", json.dumps({"added": [old], "removed": []}))
    saved(tmp_path, "_committed_2", json.dumps({"added": [new], "removed": [old]}))
    assert found(tmp_path) == found(tmp_path, "*.csv") == [new, "uploaded.csv"]


@pytest.mark.parametrize("given", ["", "table", "table/day=1", "table/*/*", "table/day=1/a.csv"])
def test_hudi_is_refused(tmp_path, given):
    filled(tmp_path, "table/.hoodie/hoodie.properties", "table/day=1/a.csv")
    with pytest.raises(AcuError, match="Hudi"):
        found(tmp_path, given)


def test_deep_or_circular_folders_are_refused(tmp_path):
    filled(tmp_path, "deep/" + "d/" * 200 + "a.csv", "circle/a.csv")
    (tmp_path / "circle/again").symlink_to(tmp_path / "circle")
    for given in ("deep", "circle"):
        with pytest.raises(AcuError, match="nested over"):
            found(tmp_path, given)


def test_each_folder_is_listed_once_and_none_above_is_needed(tmp_path, monkeypatch):
    filled(tmp_path, "day=1/a.csv", "day=1/hour=2/b.csv")
    listed = Counter()
    children = files.children

    def counted(folder):
        listed[os.path.relpath(folder, tmp_path)] += 1
        return children(folder)

    def refused(path):
        raise PermissionError(path)

    monkeypatch.setattr(files, "children", counted)
    monkeypatch.setattr(files, "exists", refused)
    assert found(tmp_path, "day=1") == ["day=1/a.csv", "day=1/hour=2/b.csv"]
    assert listed == {"day=1": 1, "day=1/hour=2": 1}
