"""Start a stream's model from a trained one, and carry it on over later ones."""

import logging
import os
from collections.abc import Iterable
from dataclasses import asdict, replace

import pyarrow as pa

from acu_spark.acus.catalogue import newer_rows
from acu_spark.algorithms.online.affinity import Affinity
from acu_spark.algorithms.online.learner import Learner
from acu_spark.commands.acu_tables import ACU_TABLES
from acu_spark.commands.job import Job
from acu_spark.commands.list_tables import catalogue_table
from acu_spark.commands.serve import own_users
from acu_spark.commands.update import steps
from acu_spark.commands.update.batches import maintain, write_metrics
from acu_spark.commands.update.steps import Updater
from acu_spark.errors import AcuError
from acu_spark.ingest.dataset import block_count
from acu_spark.ingest.reader import SparkInputs
from acu_spark.online import given_settings, line_up
from acu_spark.rows import ITEM, RATING, TIME, USER
from acu_spark.serving.stored import read_table
from acu_spark.settings import Settings, flag
from acu_spark.settings.stream import FACTOR_LEARNERS
from acu_spark.storage import event_files, files
from acu_spark.storage.lists import trend_columns, trends_of
from acu_spark.storage.model import CATALOGUE, LINKS, PUBLISHED, TRENDS, WEIGHTS, StoredModel
from acu_spark.storage.runs import RESULT_TABLES, Manifest, check_output
from acu_spark.storage.schemas import BAD_EVENTS
from acu_spark.storage.stream import COUNT, TOTAL, Stream
from acu_spark.streaming.opening import first_segment, streamed_events, train_on_sample
from acu_spark.streaming.segments import newest_rows, segment_rows

_KEPT_FACTS = ("solver", "feedback", "ratings", "input", "user_type", "item_type", "acus", "lists")

log = logging.getLogger(__name__)


def _origin(model: StoredModel) -> str:
    return model.tables[PUBLISHED].split("/")[-2]


def _check_base(learner: str, base: StoredModel) -> None:
    if learner == "bayes" and (base.facts["solver"] != "bayes" or "acu_factors" not in base.tables):
        raise AcuError("bayes starts from the ACUs of --solver bayes. Name another --learner.")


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
    _check_base(name, base)
    return name, learner


def _check_same(settings: Settings, stream: Stream) -> None:
    """Settings that are left out stay as they were."""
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


def _copy(job: Job, base: StoredModel, names: Iterable[str]) -> None:
    for name in base.tables.keys() & names:
        table = base.tables[name]
        job.write.frame(name, read_table(job.spark, table, files.read_schema(table)))


def _adopt(job: Job, base: StoredModel, learner: Learner, stream: Stream) -> tuple[dict, Stream]:
    """Copy all that is needed, so that the output outlives the model. Returns the model's facts."""
    item_ids = base.item_ids()
    ratings, users = base.size()
    facts = {key: base.facts[key] for key in _KEPT_FACTS if key in base.facts}
    facts[PUBLISHED] = {"scale": asdict(base.scale)} if base.rated else {}
    job.devices.result()
    with job.timed("Starting from the model"):
        count = block_count(ratings, users)
        rows, found = first_segment(own_users(job, base), item_ids, base.rated, count)
        totals = {COUNT: found.counts[:-1], TOTAL: found.sums[:-1]}
        segments = (steps.write_segment(job, base, stream.step, rows, users),)
        _copy(job, base, [CATALOGUE])
        if isinstance(learner, Affinity):
            _copy(job, base, (*ACU_TABLES, LINKS, WEIGHTS))
            state = learner.adopt(base.predictor())
            if TRENDS in base.tables:
                totals |= trend_columns(trends_of(files.read_table(base.tables[TRENDS])))
        else:
            state = train_on_sample(rows, learner, item_ids, ratings, stream.seed)
    stream = replace(stream, origin=_origin(base), segments=segments, users=users, unrefreshed=0)
    stream = steps.write_state(job, stream, item_ids, state, totals)
    steps.write_items(job, base, item_ids, totals)
    write_metrics(job, stream, {})
    return facts, stream


def _create(job: Job, base: StoredModel, name: str, learner: Learner) -> None:
    settings = job.settings
    empty = Stream("", name, learner.settings(), settings.seed, settings.top, (), 0)
    facts, stream = _adopt(job, base, learner, empty)
    job.write.table(steps.BAD_EVENTS, BAD_EVENTS.empty_table())
    steps.commit(job, StoredModel({}, facts), stream)


def _move_over(job: Job, base: StoredModel, model: StoredModel, stream: Stream) -> None:
    """Start again from a new model, with the stream's own events waiting to be learnt again."""
    if (base.rated, base.id_types) != (model.rated, model.id_types):
        raise AcuError(
            f"--model has other ids or other feedback than the stream in {job.settings.output}, "
            "which cannot carry on over it. Name a new --output."
        )
    _check_base(stream.name, base)
    with job.timed("Keeping the stream's events"):
        stored = segment_rows(job.engine, model, stream.segments)
        rows = newest_rows(job.engine, stored, block_count(*model.size()))
        columns = {
            USER: model.id_types[0],
            ITEM: model.id_types[1],
            RATING: pa.float64(),
            TIME: pa.float64(),
        }
        job.write.blocks(steps.PENDING, rows.map(streamed_events), pa.schema(columns))
    facts, stream = _adopt(job, base, stream.learner(base.rated), stream)
    kept = {
        name: path
        for name, path in model.tables.items()
        if name in (event_files.TABLE, CATALOGUE) or name.startswith(steps.BAD_EVENTS)
    }
    steps.commit(job, StoredModel(kept, facts), stream)


def follow(updater: Updater) -> None:
    """Carry on over --model, if that has been trained again or rolled back."""
    model, stream = updater.current()
    newest = Manifest.find(files.absolute(updater.settings.model or ""))
    if not newest or "model" not in newest.content:
        return
    base = StoredModel(newest.tables, newest.content["model"])
    if _origin(base) != stream.origin:
        newest.check_tables(newest.tables.keys() - RESULT_TABLES)
        log.info("Carrying on over the model of the run %s.", _origin(base))
        with updater.step() as job:
            _move_over(job, base, model, stream)
        maintain(updater)
        take_items(updater)


def take_items(updater: Updater) -> None:
    """Add --items to the catalogue, unless that has them."""
    if "items" not in updater.sources:
        return
    model, stream = updater.current()
    listed = SparkInputs(updater.spark, updater.settings, updater.sources).items("items")
    assert listed
    catalogue = catalogue_table(listed, model.id_types[1])
    if not len(catalogue):
        raise AcuError(f"No id in --items is {model.id_types[1]}, as those of the model are.")
    if CATALOGUE in model.tables:
        old = files.read_table(model.tables[CATALOGUE]).cast(catalogue.schema)
        if (catalogue := newer_rows(old, catalogue).sort_by(ITEM)).equals(old):
            return
    with updater.step() as job:
        job.write.table(CATALOGUE, catalogue)
        steps.write_items(job, model, model.item_ids(), model.learning()[2])
        steps.commit(job, model, stream)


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
    model, stream = updater.current()
    _check_same(settings, stream)
    if current and _links_lag(current):
        with updater.step() as job:
            steps.commit(job, model, stream, 0)
    maintain(updater)
    follow(updater)
    take_items(updater)
