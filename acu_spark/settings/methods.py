"""Options that choose and shape the methods."""

from dataclasses import dataclass
from typing import Any

from acu_spark.errors import AcuError
from acu_spark.settings.commands import SELECT, TRAIN
from acu_spark.settings.lists import EVALUATE
from acu_spark.settings.option import (
    Parser,
    choice_field,
    number,
    option_field,
    share_or_count,
    whole,
)

LINEAR = ("informative", "degree", "random", "resource", "long-tail")  # these need no neighbours
METHODS = " ".join(["rank", "frequency", *LINEAR, "trust", "trust-long-tail"])
FROM_CORE = ("user-cf", "knnmd", "diffusion")  # the recommenders that use only the core
PAPER = (*TRAIN, "reproduce")
PAPER_ONLY = "iterations block_rank batch_users alpha beta eta item_penalty user_penalty"
PAPER_OPTIONS = ("blocks", "start", *PAPER_ONLY.split())  # all that the paper solver reads


def _paper(default: float | None, help: str, parse: Parser) -> Any:
    return option_field(default, PAPER, f"Paper solver: {help}", parse=parse)


@dataclass(frozen=True)
class MethodSettings:
    core_size: float = option_field(
        0.2, SELECT, "The core, as a share of the users or a count.", "SHARE|N", share_or_count
    )
    method: str = choice_field(METHODS, SELECT, "How users are scored for the core.")
    values: str = choice_field("ratings boolean", SELECT, "What the cosine compares.")
    center: bool = option_field(
        False, SELECT, "Take each user's mean from their ratings before the cosine."
    )
    hidden_ratings: bool = option_field(
        False, SELECT, "Compare users after filling in ratings from similar items. Much slower."
    )
    neighbors: int = option_field(
        50,
        (*SELECT, "evaluate", "recommend", "reproduce"),
        "Neighbours of each user and item.",
        parse=whole(1, 1000),
    )
    trust: str | None = option_field(
        None, SELECT, "For the trust methods: a user, and a user whom they trust.", "INPUT"
    )

    core: str | None = option_field(
        None, TRAIN, "The output of select-core. Without it, the core is selected first.", "DIR"
    )
    acus: int | None = option_field(
        None,
        PAPER,
        "How many ACUs. By default the fewest, up to 512, that lose almost nothing; for the paper "
        "solver, 9.4% of the users up to 13,000.",
        parse=whole(1, 50_000),
    )
    solver: str = choice_field("bayes paper", TRAIN, "How the ACUs are trained.")
    blocks: int | None = option_field(
        None,
        PAPER,
        "ACU row blocks. By default, one for every 12 ACUs; for the paper solver, every 1,000.",
        parse=whole(1, 1000),
    )
    start: str = choice_field("core random", PAPER, "Start from the core users, or from noise.")

    iterations: int = _paper(30, "outer iterations.", whole(1, 10_000))
    block_rank: int | None = _paper(
        None, "the rank of a block. By default a fifth of its rows, and 8 at least.", whole(1, 2000)
    )
    batch_users: int = _paper(1500, "users in a training batch.", whole(10, 100_000))
    alpha: float | None = _paper(
        None, "the step of the item vectors. By default it suits the batch.", number()
    )
    beta: float | None = _paper(
        None, "the step of the user vectors. By default it suits the batch.", number()
    )
    eta: float = _paper(0.1, "how far a k-means step moves an ACU.", number(0, 1))
    item_penalty: float = _paper(0.0, "lambda, which shrinks the item vectors.", number())
    user_penalty: float = _paper(0.0, "gamma, which shrinks the user vectors.", number())

    recommender: str = choice_field(
        " ".join(["blend", "acu", *FROM_CORE]),
        (*EVALUATE, "recommend"),
        "Recommend by the blend of all signals, from the ACUs alone, or from the real core users.",
    )
    paper_metrics: bool = option_field(
        False, EVALUATE, "Also measure the ACU paper's two errors (its Algorithms 2 and 4)."
    )

    def check_method(self, has_links: bool) -> None:
        """Refuse options that the method would ignore."""
        trusting = self.method.startswith("trust")
        if trusting and not has_links:
            raise AcuError(f"--method {self.method} needs the links between users in --trust.")
        if has_links and not trusting:
            raise AcuError("--trust is read only by --method trust or trust-long-tail: add one.")
        for option, given in (("--center", self.center), ("--hidden-ratings", self.hidden_ratings)):
            if given and self.method in LINEAR:
                raise AcuError(f"--method {self.method} compares no users, so leave out {option}.")
        if self.center and self.values == "boolean":
            raise AcuError("Booleans have no mean to take away: drop --center or --values boolean.")
