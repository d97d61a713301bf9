"""`reproduce`: the ACU paper's Table 1, Figures 1 to 5 and memory comparison, for any ratings."""

from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np
import pyarrow as pa

from acu_spark.acus.members import Members
from acu_spark.algorithms.metrics import Split
from acu_spark.blocks import Blocks, map_blocks
from acu_spark.commands import solvers
from acu_spark.commands.job import Job
from acu_spark.commands.ratings import read_ratings
from acu_spark.commands.select_core import choose_core, count_votes, warn_of_cost
from acu_spark.commands.text_tables import curve_lines, error_lines
from acu_spark.core.curve import CURVE, core_curve
from acu_spark.core.marking import without_core
from acu_spark.core.ranking import core_count
from acu_spark.errors import AcuError
from acu_spark.ingest.dataset import Dataset, UserBlock
from acu_spark.neighbors.search import Comparison, item_neighbors, user_neighbors
from acu_spark.paper import solver
from acu_spark.paper.errors import COLUMNS, PaperErrors, default_acus
from acu_spark.paper.row_blocks import Drawn, RowBlocks, block_total, spectrum
from acu_spark.storage import files
from acu_spark.training.holdout import TEST, TRAIN, Holdout
from acu_spark.training.samples import CORE, RANDOM

Variant = tuple[bool, str, str]  # hidden ratings or not, the values, and the method
BEST: Variant = (True, "ratings", "rank")  # by the paper, which starts its ACUs from this core
PICKS: Variant = (False, "boolean", "rank")  # as Zeng and others select
CORE_SHARE = 0.2
CHECKPOINTS = 6
NUMBER_BYTES = 4
TABLE_1 = {"hidden_ratings": pa.bool_(), "values": pa.string(), "method": pa.string(), **COLUMNS}
SPECTRA = {"matrix": pa.string(), "rows": pa.int64(), "order": pa.int64(), "value": pa.float64()}
MEMORY = {"form": pa.string(), "bytes": pa.int64(), "share": pa.float64()}


@dataclass(frozen=True)
class Experiment:
    """Not even the choice of the core sees a held-out user."""

    job: Job
    data: Dataset
    holdout: Holdout
    training: Dataset
    test: Blocks[Split]
    errors: PaperErrors
    acus: int

    def draw(self, core: Dataset, name: str = CORE) -> Drawn:
        return Drawn.of(core.blocks, name, 2 * self.acus, self.holdout.seed)

    def deal(self, drawn: Drawn, times: int = 1, noise: int | None = None) -> RowBlocks:
        """The first users, `times` as many as the ACUs, in blocks of the ACUs' size."""
        blocks = times * block_total(self.acus, self.job.settings.blocks)
        return drawn.deal(times * self.acus, blocks, noise)


def _select_cores(experiment: Experiment) -> dict[Variant, Dataset]:
    """The training users, marked with each of the eight cores. As in the paper, ratings are
    centred before the cosine."""
    job = experiment.job
    data = experiment.training
    size = core_count(CORE_SHARE, data.users)
    cores = {}
    for values in ("ratings", "boolean"):
        boolean = values == "boolean"
        how = Comparison(job.settings.neighbors, boolean, not boolean, job.settings.block_ratings)
        for items in (item_neighbors(data, how), None):
            lists = user_neighbors(data, how, items).store()
            for method in ("frequency", "rank"):
                variant = (items is not None, values, method)
                wanted = size if variant == PICKS else max(size, 2 * experiment.acus)
                cores[variant] = choose_core(job, data, [count_votes(lists, method)], wanted).data
    return cores


def _table_1(experiment: Experiment, cores: dict[Variant, Dataset]) -> list[dict]:
    rows = []
    for variant in product((True, False), ("ratings", "boolean"), ("frequency", "rank")):
        about = dict(zip(("hidden_ratings", "values", "method"), variant, strict=True))
        name = ", ".join(["hidden"] * variant[0] + list(variant[1:]))
        blocks = experiment.deal(experiment.draw(cores[variant]))
        rows += [about | row for row in experiment.errors.measure(name, blocks)]
    return rows


def _iterate(experiment: Experiment, core: Dataset) -> tuple[RowBlocks, list[dict]]:
    """Algorithm 1, with both errors measured at the start and at a few points on the way."""
    settings = experiment.job.settings
    start = core if settings.start == "core" else without_core(core)
    blocks = solver.start_blocks(start, experiment.acus, settings)
    rows = [{"iteration": 0, **row} for row in experiment.errors.measure("paper", blocks)]
    stops = np.unique(np.linspace(0, settings.iterations, CHECKPOINTS + 1).round().astype(int))
    for first, last in pairwise(stops.tolist()):
        blocks = solver.advance(blocks, core, settings, range(first, last))
        rows += [{"iteration": last, **row} for row in experiment.errors.measure("paper", blocks)]
    return blocks, rows


def _with_held_out(everyone: UserBlock, core: UserBlock, holdout: Holdout) -> UserBlock:
    assert core.core_ranks is not None
    ranks = np.zeros(everyone.size, np.int32)
    ranks[holdout.has(TRAIN, everyone.hashes)] = core.core_ranks
    return replace(everyone, core_ranks=ranks)


def _training_members(
    users: UserBlock, members: Members, holdout: Holdout
) -> tuple[UserBlock, np.ndarray]:
    training = holdout.has(TRAIN, users.hashes)
    return users.take(training), members.labels[training]


def _default_solver(experiment: Experiment, core: Dataset) -> tuple[list[dict], int]:
    """Its errors and its rank. It chooses its own number of ACUs, and leaves no tables."""
    job = experiment.job
    holdout = experiment.holdout
    marked = map_blocks(_with_held_out, experiment.data.blocks.each(), core.blocks.each(), holdout)
    data = experiment.data.with_core(marked.store())
    solved = solvers.bayes(job, data, holdout, None, None)
    found = solved.cluster(data)
    with job.timed("Measuring the default solver"):
        members = map_blocks(_training_members, data.blocks.each(), found.members.each(), holdout)
        acus = default_acus(solved.models.earlier.model, members, solved.facts["acus"])
        rows = experiment.errors.measure("bayes", acus)
    return rows, found.clusters.sums.factors.shape[1] + 1


def _memory(experiment: Experiment, cores: list[RowBlocks], default: tuple[int, int]) -> list[dict]:
    """Four bytes a number. A sparse rating takes two numbers, and a sparse row one more."""
    data = experiment.data
    default_count, default_rank = default
    vectors = min(experiment.errors.counts)
    block_rows = experiment.acus // cores[0].count
    numbers = {
        f"all {data.users:,} users": 2 * data.ratings + data.users,
        **{f"{core.rows:,} core users": 2 * core.ratings + core.rows for core in cores},
        f"{experiment.acus:,} ACUs, dense": experiment.acus * data.items,
        f"{vectors:,} ACU user and item vectors": vectors * (block_rows + data.items),
        f"{vectors:,} ACU item vectors": vectors * data.items,
        f"default solver, {default_count:,} ACUs": default_rank * (default_count + data.items),
    }
    whole = next(iter(numbers.values()))
    return [
        {"form": form, "bytes": NUMBER_BYTES * count, "share": count / whole}
        for form, count in numbers.items()
    ]


def _spectra(experiment: Experiment, matrices: dict[str, RowBlocks]) -> list[dict]:
    width = experiment.data.items + 1
    return [
        {"matrix": name, "rows": blocks.rows, "order": order, "value": value}
        for name, blocks in matrices.items()
        for order, value in enumerate(spectrum(blocks, width, experiment.holdout.seed).tolist(), 1)
    ]


def _information_core(experiment: Experiment, core: Dataset) -> list[dict]:
    settings = experiment.job.settings
    return [
        row
        for method in ("user-cf", "knnmd", "diffusion")
        for row in core_curve(
            core.blocks, experiment.test, method, settings.neighbors, settings.seed
        )
    ]


def _prepare(job: Job) -> Experiment:
    data = read_ratings(job).data
    solver.need_ratings(data.scale, "reproduce")
    warn_of_cost(data.users, hidden=True, advice="Fewer users, by --where, finish sooner.")
    acus = job.settings.acus or solver.default_count(data)
    holdout = Holdout.plan(data.users, job.settings.seed)
    with job.timed("Holding out users"):
        training = holdout.training(data)
        test = holdout.splits(TEST, data.blocks, data.blocks.count).store()
        errors = PaperErrors.of(test, acus, holdout.seed)
    if not errors.runs:
        raise AcuError("reproduce found no test user with several ratings: give it more users.")
    if 2 * acus > training.users:
        raise AcuError(
            f"The ACUs are compared with twice as many of the {training.users:,} training users, "
            f"so --acus can be at most {training.users // 2:,}."
        )
    return Experiment(job, data, holdout, training, test, errors, acus)


def run(job: Job) -> None:
    from acu_spark.report.paper_figures import draw_figures

    experiment = _prepare(job)
    measure = experiment.errors.measure
    with job.timed("Selecting eight cores"):
        cores = _select_cores(experiment)
    with job.timed("Measuring Table 1"):
        table_1 = _table_1(experiment, cores)
        drawn = experiment.draw(cores[BEST])
        once = experiment.deal(drawn)
        twice = experiment.deal(drawn, 2)
        beside = [
            *measure("core_users", twice),
            *measure("random_users", experiment.deal(experiment.draw(cores[BEST], RANDOM))),
            *experiment.errors.baseline(),
        ]
    with job.timed("Training by Algorithm 1"):
        trained, progress = _iterate(experiment, cores[BEST])
    default, rank = _default_solver(experiment, cores[BEST])
    with job.timed("Finding spectra"):
        noise = experiment.deal(drawn, noise=job.settings.seed)
        matrices = {"core_users": once, "random": noise, "twice_the_core": twice, "acu": trained}
        spectra = _spectra(experiment, matrices)
    with job.timed("Recommending from the core"):
        curve = _information_core(experiment, cores[PICKS])
    memory = _memory(experiment, [twice, once], (default[0]["rows"], rank))
    errors = progress + default + beside
    job.write.rows("table_1", table_1 + beside + default, pa.schema(TABLE_1))
    job.write.rows("training_errors", errors, pa.schema({"iteration": pa.int64(), **COLUMNS}))
    job.write.rows("spectra", spectra, pa.schema(SPECTRA))
    job.write.rows("memory", memory, pa.schema(MEMORY))
    job.write.rows("information_core", curve, CURVE)
    with job.timed("Drawing the figures"):
        figures = draw_figures(spectra, errors, curve)
        for name, picture in figures.items():
            files.write_bytes(f"{job.run.folder}/{name}", picture)
    final = [row for row in progress if row["iteration"] == job.settings.iterations]
    job.summary += [
        "Algorithm 2 by the number of item vectors, and Algorithm 4, in z-scores (rows):",
        *error_lines(table_1 + final + default + beside),
        "Memory:",
        *(f"  {row['bytes'] / 1e6:9.2f} MB {row['share']:7.1%}  {row['form']}" for row in memory),
        "Recall@10 by the share of the users who lend:",
        *curve_lines(curve),
        f"Figures, beside the tables: {', '.join(figures)}.",
    ]
