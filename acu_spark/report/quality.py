"""The model's scores, as tables and as a verdict in words."""

import math
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

OURS = ("blend", "acu")  # The first of these that was scored is what the model serves.
SIMPLE = {  # what a team could use in its place
    "trending": "a list of what is trending",
    "item_knn": "a list of items like a user's own",
    "popularity": "a list of the most popular items",
    "biases": "user and item means",
    "user_mean": "each user's mean",
}
NAMES = {
    "blend": "This model's lists",
    "acu": "The ACUs alone",
    "trending": "Trending items",
    "item_knn": "Similar items",
    "popularity": "Most popular items",
    "core_users": "As many core users",
    "random_users": "As many random users",
    "biases": "User and item means",
    "user_mean": "Each user's mean",
}
SPLITS = {
    "future": "what users picked in the last stretch of time",
    "next": "the next item that each user picked",
    "random": "picks that were hidden at random",
}
ERRORS = ("mae", "rmse")
SURE = 2  # standard errors


@dataclass(frozen=True)
class Score:
    value: float
    error: float | None  # the standard error


@dataclass(frozen=True)
class Comparison:
    """The models that were scored on one task: ratings, or lists on one split."""

    of_ratings: bool
    split: str
    scores: dict[str, dict[str, Score]]  # by model and metric

    @property
    def ours(self) -> str:
        return min(self.scores, key=lambda model: (*OURS, model).index(model))

    @property
    def metrics(self) -> list[str]:
        """The one that the verdict rests on comes first."""
        found = dict.fromkeys(metric for scores in self.scores.values() for metric in scores)
        return sorted(found, key=lambda metric: not metric.startswith(("ndcg", "mae")))

    @property
    def target(self) -> str:
        return SPLITS[self.split]

    def name(self, model: str) -> str:
        return "This model" if model == self.ours == "acu" else NAMES.get(model, model)

    def verdict(self) -> str:
        """How it does beside the best of the simple methods."""
        leading = {model: scores[self.metrics[0]] for model, scores in self.scores.items()}
        sign = -1 if self.of_ratings else 1
        simple = max(
            (model for model in leading if model in SIMPLE),
            key=lambda model: sign * leading[model].value,
        )
        ours = leading[self.ours]
        theirs = leading[simple]
        gain = sign * (ours.value - theirs.value)
        size = f"{abs(gain) / theirs.value:.0%} " if theirs.value else ""
        how = f"{size}{'better' if gain > 0 else 'worse'} than"
        if not gain or size == "0% ":
            how = "about as well as"
        rival = f"the best simple method ({SIMPLE[simple]})"
        sentence = f"At finding {self.target}, they do {how} {rival}."
        if self.of_ratings:
            sentence = f"They miss by {ours.value:.3g} on average, and do {how} {rival}."
        if gain and abs(gain) < SURE * math.hypot(ours.error or 0, theirs.error or 0):
            sentence += " That difference could be chance."
        return sentence


def comparisons(metrics: pa.Table) -> list[Comparison]:
    """From the table of that name: lists on the leading split, any others, and then ratings."""
    tasks: dict[tuple[bool, str], dict[str, Any]] = {}
    for row in metrics.to_pylist():
        if row["value"] is not None and math.isfinite(row["value"]):
            task = tasks.setdefault((row["metric"] in ERRORS, row["split"]), {})
            score = Score(row["value"], row["standard_error"])
            task.setdefault(row["model"], {})[row["metric"]] = score
    found = [Comparison(*task, scores) for task, scores in tasks.items()]
    return sorted(found, key=lambda one: one.of_ratings)
