"""Start a stream's model from a trained one, or check that the output carries on from it."""

import os
from dataclasses import asdict

from acu_spark.algorithms.online.affinity import Affinity
from acu_spark.algorithms.online.learner import Learner, State
from acu_spark.algorithms.rating_model import Scale
from acu_spark.commands.job import Job
from acu_spark.commands.update import steps
from acu_spark.commands.update.batches import maintain, write_metrics
from acu_spark.commands.update.steps import Step, Updater
from acu_spark.errors import AcuError
from acu_spark.settings import Settings, flag
from acu_spark.settings.stream import FACTOR_LEARNERS
from acu_spark.stages import stream_users
from acu_spark.stages.cluster import Task
from acu_spark.stages.learners import given_settings, line_up
from acu_spark.stages.stream_events import BAD
from acu_spark.storage import files
from acu_spark.storage.model import PUBLISHED, StoredModel
from acu_spark.storage.runs import Manifest, check_output
from acu_spark.storage.stream import COUNT, Stream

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
    held = {"learner": stream.name, **stream.settings}
    for name, values in {"learner": settings.learner, **given_settings(settings)}.items():
        if values and values != (held.get(name),):
            raise AcuError(
                f"The stream in {settings.output} has another {flag(name)}, which cannot change. "
                "Leave it out, or name a new --output."
            )


def _copy(task: Task, number: int, paths: list[str], folder: str) -> None:
    table, name = paths[number].split("/")[-2:]
    files.write_bytes(f"{folder}/{table}/{name}", files.read_bytes(paths[number]))


def _first_state(job: Job, base: StoredModel, learner: Learner, table: str, ratings: int) -> State:
    cluster = job.cluster
    if isinstance(learner, Affinity):
        paths = [path for name in steps.ACU_TABLES for path in files.parts(base.tables[name])]
        cluster.map(_copy, len(paths), paths, job.run.folder)
        return learner.adopt(base.predictor())
    paths = files.parts(table)
    cluster.map(stream_users.train_sample, 1, learner, base, paths, ratings, job.settings.seed)
    shared = cluster.scratch.load("start/shared")
    return State(Scale(**shared.pop("scale")), cluster.scratch.load("start/items"), shared)


def _create(job: Step, base: StoredModel, name: str, learner: Learner) -> None:
    """Copy all that is needed, so that the output outlives the model that it started from."""
    settings, table, items = job.settings, f"{job.run.folder}/{steps.SEGMENT}_0", base.item_ids()
    job.cluster.check()
    with job.stage("Starting from the model"):
        segment, tally = stream_users.take_users(job.cluster, base, table)
        state = _first_state(job, base, learner, table, int(tally[COUNT].sum()))
    stream = Stream(
        _origin(base),
        name,
        learner.settings(),
        settings.seed,
        settings.top,
        (segment,),
        segment.users,
    )
    stream = steps.write_state(job, stream, items, state, tally)
    steps.write_items(job, base, items, tally)
    write_metrics(job, stream, {})
    files.write_part(f"{job.run.folder}/{steps.BAD_EVENTS}", 0, BAD.empty_table())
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
