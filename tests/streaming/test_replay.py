import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from acu_spark.errors import AcuError
from tests import in_process, streams, support


def test_metrics_follow_from_one_prediction_for_each_event(tmp_path, ratings):
    in_process.run("replay", ratings=ratings, output=tmp_path, sliding=200)
    rows, found = support.table(tmp_path, "predictions"), streams.metrics(tmp_path)
    later = ratings.sort_values(["timestamp", "user_id", "item_id"])[int(0.3 * len(ratings)) :]
    assert_frame_equal(rows[later.columns], later.reset_index(drop=True), check_dtype=False)
    squares = (rows["prediction"] - rows["rating"]) ** 2
    sliding = np.sqrt(squares.rolling(200, min_periods=1).mean())
    assert found["rmse"] == pytest.approx(squares.mean() ** 0.5)
    assert found["sliding_rmse"] == pytest.approx(sliding.mean())
    assert found["rmse"] < 0.9 * rows["rating"].std()
    curves = support.table(tmp_path, "curves")
    assert curves[curves["metric"] == "rmse"]["value"].iloc[-1] == pytest.approx(sliding.iloc[-1])
    assert (tmp_path / "latest/replay.png").read_bytes().startswith(b"\x89PNG")


def test_learners_and_windows_side_by_side_whatever_the_row_order(tmp_path):
    events = streams.random_events().astype({"user_id": str})
    for name, frame in (("a", events), ("b", events.sample(frac=1, random_state=0))):
        in_process.run(
            "replay",
            ratings=frame,
            output=tmp_path / name,
            learner="brismf,isgd",
            window=[0, 3],
            top=3,
        )
    rows, found = (
        support.table(tmp_path / "a", "predictions"),
        support.table(tmp_path / "a", "metrics"),
    )
    assert_frame_equal(rows, support.table(tmp_path / "b", "predictions"))
    assert list(rows["model"].unique()) == ["brismf window=0", "brismf window=3", "isgd"]
    recall = found.set_index(["model", "metric"])["value"]["isgd", "recall@3"]
    assert recall == pytest.approx((rows[rows["model"] == "isgd"]["rank"] <= 3).mean())


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows.drop(columns="timestamp"), {}, "needs the time of each event"),
        (lambda rows: rows.assign(timestamp="soon"), {}, "time 'soon' .* cannot be read"),
        (lambda rows: rows.drop(columns="rating"), {"learner": "svd"}, "svd predicts ratings"),
        (lambda rows: rows, {"warm_up": 1.0}, "leaves none"),
        (lambda rows: rows, {"window": 5}, "--window is no setting of bayes"),
        (lambda rows: rows, {"learner": "bayes,als"}, "--learner must be one of"),
    ],
)
def test_mistakes(tmp_path, change, options, message):
    with pytest.raises(AcuError, match=message):
        in_process.run(
            "replay", ratings=change(streams.random_events()), output=tmp_path, **options
        )
