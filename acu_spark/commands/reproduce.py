"""`reproduce`: the ACU paper's Table 1, Figures 1 to 5 and memory comparison, for any ratings."""

from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np
import pyarrow as pa

from acu_spark.commands.evaluate import curve_lines, error_lines, write_rows
from acu_spark.commands.job import Job
from acu_spark.commands.select_core import warn_of_cost
from acu_spark.commands.train_acu import train_from
from acu_spark.errors import AcuError
from acu_spark.stages import model_rows, paper_training, selection, study
from acu_spark.stages.baselines import Contest
from acu_spark.stages.catalogue import describe_items
from acu_spark.stages.core import Core, core_count, empty_core
from acu_spark.stages.core_lists import CURVE, Curve, core_curve
from acu_spark.stages.holdout import Holdout
from acu_spark.stages.paper_errors import COLUMNS, Examiner, vector_counts
from acu_spark.stages.row_blocks import Offered, RowBlocks, block_total, deal
from acu_spark.stages.scores import elect
from acu_spark.stages.snapshot import Snapshot
from acu_spark.stages.spectra import spectrum
from acu_spark.stages.training import Training
from acu_spark.storage import files
from acu_spark.storage.model import PUBLISHED
from acu_spark.storage.runs import Run

Variant = tuple[bool, str, str]  # hidden ratings or not, the values, and the method
BEST: Variant = (True, "ratings", "rank")  # by the paper, which starts its ACUs from this core
PICKS: Variant = (False, "boolean", "rank")  # as Zeng and others select
CORE_SHARE, CHECKPOINTS, NUMBER_BYTES = 0.2, 6, 4
TABLE_1 = {"hidden_ratings": pa.bool_(), "values": pa.string(), "method": pa.string(), **COLUMNS}
SPECTRA = {"matrix": pa.string(), "rows": pa.int64(), "order": pa.int64(), "value": pa.float64()}
MEMORY = {"form": pa.string(), "bytes": pa.int64(), "share": pa.float64()}


@dataclass(frozen=True)
class Experiment:
    job: Job
    split: study.Study
    examiner: Examiner
    acus: int

    def offer(self, core: Core) -> Offered:
        return paper_training.offer_core(
            self.job.cluster, self.split.training, core, 2 * self.acus, f"{core.name}-offered"
        )

    def deal(self, offered: Offered, times: int = 1, noise: int | None = None) -> RowBlocks:
        """The first users, `times` as many as the ACUs, in blocks of the ACUs' size."""
        blocks = times * block_total(self.acus, self.job.settings.blocks)
        name = f"{offered.name}/rows-{times}-{noise}"
        return deal(self.job.cluster, offered, times * self.acus, blocks, name, noise)

    def measure(self, model: str, blocks: RowBlocks) -> list[dict]:
        return self.examiner.measure(self.job.cluster, model, blocks)


def _select_cores(experiment: Experiment) -> dict[Variant, Core]:
    """The eight variants. As in the paper, ratings are centred before the cosine."""
    job, data, cores = experiment.job, experiment.split.visible, {}
    size = core_count(CORE_SHARE, experiment.split.users)
    for values in ("ratings", "boolean"):
        settings = replace(job.settings, values=values, center=values == "ratings")
        comparison = selection.Comparison.of(job.cluster, data, settings, f"table-1/{values}")
        for items in (comparison.item_neighbors(job.cluster), None):
            found = comparison.user_neighbors(job.cluster, items)
            for method in ("frequency", "rank"):
                variant = (items is not None, values, method)
                core = Core(
                    f"{found.name}/{method}/core",
                    size if variant == PICKS else max(size, 2 * experiment.acus),
                )
                votes = selection.vote(job.cluster, data, found, method)
                cores[variant] = elect(job.cluster, data, core, [(votes, 1)])
    return cores


def _table_1(experiment: Experiment, cores: dict[Variant, Core]) -> list[dict]:
    rows = []
    for variant in product((True, False), ("ratings", "boolean"), ("frequency", "rank")):
        about = dict(zip(("hidden_ratings", "values", "method"), variant, strict=True))
        name = ", ".join(["hidden"] * variant[0] + list(variant[1:]))
        blocks = experiment.deal(experiment.offer(cores[variant]))
        rows += [about | row for row in experiment.measure(name, blocks)]
    return rows


def _iterate(experiment: Experiment, core: Core) -> tuple[RowBlocks, list[dict]]:
    """Algorithm 1, with both errors measured at the start and at a few points on the way."""
    cluster, settings = experiment.job.cluster, experiment.job.settings
    training = experiment.split.training
    blocks = paper_training.start_blocks(cluster, training, core, experiment.acus, settings)
    batches, _ = paper_training.cut_batches(cluster, training, settings.batch_users)
    rows = [{"iteration": 0, **row} for row in experiment.measure("paper", blocks)]
    stops = np.unique(np.linspace(0, settings.iterations, CHECKPOINTS + 1).round().astype(int))
    for first, last in pairwise(stops.tolist()):
        blocks = paper_training.advance(cluster, blocks, batches, settings, range(first, last))
        rows += [{"iteration": last, **row} for row in experiment.measure("paper", blocks)]
    return blocks, rows


def _default_solver(experiment: Experiment, snapshot: Snapshot, core: Core) -> tuple[list, int]:
    """Its errors and its rank. It chooses its own number of ACUs, and leaves no tables."""
    job, data = experiment.job, experiment.split.training.data
    inner = replace(
        job,
        settings=replace(job.settings, acus=None, blocks=None),
        run=Run(job.run.work, "default-solver"),
        facts=dict(job.facts),
        summary=[],
    )
    items = describe_items(data.item_ids(job.cluster.scratch), None)
    model = train_from(inner, data, snapshot, core, items)
    with job.stage("Measuring the default solver"):
        contest = Contest(model, model.user_parts(), everyone=False)
        rows = experiment.measure("bayes", model_rows.acu_blocks(job.cluster, contest, "default"))
    return rows, len(model.facts[PUBLISHED]["unknown_item"]["factors"]) + 1


def _memory(experiment: Experiment, cores: list[RowBlocks], default: tuple[int, int]) -> list[dict]:
    """Four bytes a number. A sparse rating takes two numbers, and a sparse row one more."""
    data, (default_acus, default_rank) = experiment.split.training.data, default
    vectors = min(experiment.examiner.counts)
    block_rows = experiment.acus // len(cores[0])
    numbers = {
        f"all {data.users:,} users": 2 * data.ratings + data.users,
        **{f"{core.rows:,} core users": 2 * core.ratings + core.rows for core in cores},
        f"{experiment.acus:,} ACUs, dense": experiment.acus * data.items,
        f"{vectors:,} ACU user and item vectors": vectors * (block_rows + data.items),
        f"{vectors:,} ACU item vectors": vectors * data.items,
        f"default solver, {default_acus:,} ACUs": default_rank * (default_acus + data.items),
    }
    whole = next(iter(numbers.values()))
    return [
        {"form": form, "bytes": NUMBER_BYTES * count, "share": count / whole}
        for form, count in numbers.items()
    ]


def _spectra(experiment: Experiment, matrices: dict[str, RowBlocks]) -> list[dict]:
    job, width = experiment.job, experiment.split.visible.rows.width
    return [
        {"matrix": name, "rows": blocks.rows, "order": order, "value": value}
        for name, blocks in matrices.items()
        for order, value in enumerate(
            spectrum(job.cluster, blocks, width, job.settings.seed).tolist(), 1
        )
    ]


def _information_core(experiment: Experiment, core: Core) -> list[dict]:
    job, split, parts = experiment.job, experiment.split, experiment.split.training.blocks
    job.cluster.map(study.lend, parts, split.training, core)
    curves = (
        Curve(parts, split.trial, parts, method, job.settings.neighbors)
        for method in ("user-cf", "knnmd", "diffusion")
    )
    return [row for curve in curves for row in core_curve(job.cluster, curve)]


def _prepare(job: Job) -> tuple[Experiment, Snapshot]:
    cluster, seed = job.cluster, job.settings.seed
    data, snapshot = job.dataset()
    paper_training.need_ratings(data.scale, "reproduce")
    warn_of_cost(job, data.users, hidden=True, advice="Fewer users, by --where, finish sooner.")
    acus = job.settings.acus or paper_training.default_count(data)
    split = study.split(cluster, Training("study", data, Holdout.plan(data.users, seed)))
    examiner = Examiner.gather(cluster, split.trial, len(data.rows), vector_counts(acus), seed)
    if not examiner.runs:
        raise AcuError("reproduce found no test user with several ratings: give it more users.")
    if 2 * acus > split.users:
        raise AcuError(
            f"The ACUs are compared with twice as many of the {split.users:,} training users, so "
            f"--acus can be at most {split.users // 2:,}."
        )
    return Experiment(job, split, examiner, acus), snapshot


def run(job: Job) -> None:
    from acu_spark.report.paper_figures import draw_figures

    experiment, snapshot = _prepare(job)
    data = experiment.split.training.data
    with job.stage("Selecting eight cores"):
        cores = _select_cores(experiment)
    with job.stage("Measuring Table 1"):
        table_1 = _table_1(experiment, cores)
        offered = experiment.offer(cores[BEST])
        once, twice = experiment.deal(offered), experiment.deal(offered, 2)
        nobody = empty_core(job.cluster, data)
        beside = [
            *experiment.measure("core_users", twice),
            *experiment.measure("random_users", experiment.deal(experiment.offer(nobody))),
            *experiment.examiner.baseline(),
        ]
    with job.stage("Training by Algorithm 1"):
        start = cores[BEST] if job.settings.start == "core" else nobody
        trained, progress = _iterate(experiment, start)
    default, rank = _default_solver(experiment, snapshot, cores[BEST])
    with job.stage("Finding spectra"):
        noise = experiment.deal(offered, noise=job.settings.seed)
        matrices = {"core_users": once, "random": noise, "twice_the_core": twice, "acu": trained}
        spectra = _spectra(experiment, matrices)
    with job.stage("Recommending from the core"):
        curve = _information_core(experiment, cores[PICKS])
    memory = _memory(experiment, [twice, once], (default[0]["rows"], rank))
    errors = progress + default + beside
    with job.stage("Drawing the figures"):
        write_rows(job, "table_1", table_1 + beside + default, pa.schema(TABLE_1))
        write_rows(job, "training_errors", errors, pa.schema({"iteration": pa.int64(), **COLUMNS}))
        write_rows(job, "spectra", spectra, pa.schema(SPECTRA))
        write_rows(job, "memory", memory, pa.schema(MEMORY))
        write_rows(job, "information_core", curve, CURVE)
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
