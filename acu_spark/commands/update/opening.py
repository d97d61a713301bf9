"""Start a stream's model from a trained one, or check that the output carries on from it."""

import os
from dataclasses import asdict

from acu_spark.algorithms.online.affinity import Affinity
from acu_spark.algorithms.online.learner import Learner
from acu_spark.commands.acu_tables import ACU_TABLES
from acu_spark.commands.job import Job
from acu_spark.commands.serve import own_users
from acu_spark.commands.update import steps
from acu_spark.commands.update.batches import maintain, write_metrics
from acu_spark.commands.update.steps import Updater
from acu_spark.errors import AcuError
from acu_spark.ingest.dataset import block_count
from acu_spark.online import given_settings, line_up
from acu_spark.serving.stored import read_table
from acu_spark.settings import Settings, flag
from acu_spark.settings.stream import FACTOR_LEARNERS
from acu_spark.storage import files
from acu_spark.storage.model import PUBLISHED, StoredModel
from acu_spark.storage.runs import Manifest, check_output
from acu_spark.storage.schemas import BAD_EVENTS
from acu_spark.storage.stream import COUNT, TOTAL, Stream
from acu_spark.streaming.opening import first_segment, train_on_sample

_KEPT_FACTS = ("solver", "feedback", "ratings", "input", "user_type", "item_type", "acus")


def _origin(model: StoredModel) -> str:
    return model.tables[PUBLISHED].split("/")[-2]


def _chosen(settings: Settings, base: StoredModel) -> tuple[str, Learner]:
    entrants = list(line_up(settings, base.rated).values())
    if len(entrants) > 1 or entrants[0][0] not in FACTOR_LEARNERS:
        raise AcuError(
            f"update runs one of {', '.join(FACTOR_LEARNERS)}, with one value of each setting. "
            "Compare several with replay."
        )
    name, learner = entrants[0]
    if name != "bayes":
        settings.refuse_unused("refresh_every", f"{name} has no ACUs to refresh")
    if learner.rates:
        settings.refuse_unused("top", f"{name} is scored on ratings, and not on lists")
    if name == "bayes" and settings.factors:
        raise AcuError("bayes has the factors of --model. Leave --factors out.")
    if name == "bayes" and (base.facts["solver"] != "bayes" or "acu_factors" not in base.tables):
        raise AcuError("bayes starts from the ACUs of --solver bayes. Name another --learner.")
    return name, learner


def _check_same(settings: Settings, base: StoredModel, stream: Stream) -> None:
    """Settings that are left out stay as they were."""
    if stream.origin != _origin(base):
        raise AcuError(
            f"The stream in {settings.output} started from the run {stream.origin}, and --model "
            "holds another. Name that run, or a new --output."
        )
    if stream.name != "bayes":
        settings.refuse_unused("refresh_every", f"{stream.name} has no ACUs to refresh")
    held = {"learner": stream.name, "seed": stream.seed, "top": stream.top, **stream.settings}
    fixed: dict[str, tuple] = {
        name: (getattr(settings, name),) for name in ("seed", "top") if name in settings.named
    }
    for name, values in {"learner": settings.learner, **fixed, **given_settings(settings)}.items():
        if values and values != (held.get(name),):
            raise AcuError(
                f"The stream in {settings.output} has another {flag(name)}, which cannot change. "
                "Leave it out, or name a new --output."
            )


def _copy_acus(job: Job, base: StoredModel) -> None:
    for name in base.tables.keys() & ACU_TABLES:
        table = base.tables[name]
        job.write.frame(name, read_table(job.spark, table, files.read_schema(table)))


def _create(job: Job, base: StoredModel, name: str, learner: Learner) -> None:
    """Copy all that is needed, so that the output outlives the model that it started from."""
    settings = job.settings
    item_ids = base.item_ids()
    ratings, users = base.size()
    job.devices.result()
    with job.timed("Starting from the model"):
        count = block_count(ratings, users)
        rows, found = first_segment(own_users(job, base), item_ids, base.rated, count)
        segments = (steps.write_segment(job, base, 0, rows, users),)
        if isinstance(learner, Affinity):
            _copy_acus(job, base)
            state = learner.adopt(base.predictor())
        else:
            state = train_on_sample(rows, learner, item_ids, ratings, settings.seed)
    totals = {COUNT: found.counts[:-1], TOTAL: found.sums[:-1]}
    stream = Stream(
        _origin(base), name, learner.settings(), settings.seed, settings.top, segments, users
    )
    stream = steps.write_state(job, stream, item_ids, state, totals)
    steps.write_items(job, base, item_ids, totals)
    write_metrics(job, stream, {})
    job.write.table(steps.BAD_EVENTS, BAD_EVENTS.empty_table())
    facts = {key: base.facts[key] for key in _KEPT_FACTS if key in base.facts}
    facts[PUBLISHED] = {"scale": asdict(base.scale)} if base.rated else {}
    steps.commit(job, StoredModel({}, facts), stream)


def _links_lag(current: Manifest) -> bool:
    """Whether a job died between writing the manifest and moving `latest`."""
    latest = f"{current.output}/latest"
    return files.is_local(latest) and current.content["run_id"] not in os.path.realpath(latest)


def begin(updater: Updater) -> None:
    """After this, the output holds a model, whether or not any event has come."""
    settings = updater.settings
    if not settings.model:
        raise AcuError("update needs --model.")
    base, output = StoredModel.open(settings.model), files.absolute(settings.output)
    home, current = Manifest.open(settings.model).output, check_output(output)
    if settings.feedback not in ("auto", base.facts["feedback"]):
        raise AcuError(f"The model's feedback is {base.facts['feedback']}. Leave --feedback out.")
    inside = os.path.realpath(output) == os.path.realpath(home) or output.startswith(f"{home}/runs")
    if inside or (current and "stream" not in current.content.get("model", {})):
        raise AcuError(
            f"{settings.output} holds other results, which update never changes. "
            "Name a new --output."
        )
    if not current:
        chosen = _chosen(settings, base)
        with updater.step() as job:
            _create(job, base, *chosen)
        return
    model, stream = updater.current()
    _check_same(settings, base, stream)
    if _links_lag(current):
        with updater.step() as job:
            steps.commit(job, model, stream, 0)
    maintain(updater)
