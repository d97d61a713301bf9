"""Keep a service's model current as runs are committed to an output folder."""

import logging
import math
import os
import threading
from collections.abc import Callable
from typing import Self, TypeVar

from acu_spark.errors import AcuError
from acu_spark.model import Model, load
from acu_spark.storage import files
from acu_spark.storage.model import PUBLISHED
from acu_spark.storage.runs import Manifest

T = TypeVar("T")

log = logging.getLogger(__name__)


def _version(manifest: Manifest) -> tuple[str | None, str]:
    """A stream's step may leave the item factors in place, and a copy moves them."""
    return manifest.model_run, manifest.tables[PUBLISHED]


class Follower:
    """The current model of an output folder, as `follow` returns it. Threads can share it.

    Attributes:
        model: The `Model` of the newest run that has loaded. Read it once for each request.
        error: Why the last look at the folder failed, or None if it did not.
    """

    def __init__(self, path: str | os.PathLike[str], every: float, users: bool) -> None:
        if not isinstance(every, int | float) or not 0 < every < math.inf:
            raise AcuError(f"every must be a number of seconds above 0, not {every!r}.")
        self._users = users
        self._path = files.absolute(path)
        manifest = Manifest.of_model(self._path)
        self.model = self._ready(manifest)
        self.error: str | None = None
        self._loaded = _version(manifest)
        self._loading = threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._watch, args=[every], daemon=True)
        self._thread.start()

    def _ready(self, manifest: Manifest) -> Model:
        """The run's model after a first request, so that no real one waits for what that loads."""
        model = load(manifest.folder)
        model.recommend(model.item_ids[:1])
        if self._users and not manifest.for_serving:
            model.history(None)
        return model

    def _watch(self, every: float) -> None:
        while not self._closed.wait(every):
            self.refresh()

    def refresh(self) -> Model:
        """Look at the folder now, and swap if its model has changed.

        Returns:
            The model that serves from here on. If the folder cannot be read, that is the one that
            served before, and `error` says why.
        """
        with self._loading:
            try:
                manifest = Manifest.of_model(self._path)
                if _version(manifest) != self._loaded:
                    self.model = self._ready(manifest)
                    self._loaded = _version(manifest)
                    log.info("Serving the model of the run %s.", self.model.run_id)
                self.error = None
            except Exception as error:  # Whatever is wrong with a new run, the old one serves.
                if str(error) != self.error:
                    log.warning("The run %s goes on serving: %s", self.model.run_id, error)
                self.error = str(error)
            return self.model

    def answer(self, request: Callable[[Model], T]) -> T:
        """Answer one request from one model.

        A model reads its own users when one is first asked for, and `--keep` may have removed its
        run since the last look. The request is then made again, of the new model.

        Args:
            request: A function of the model.

        Returns:
            What it returns.

        Example:
            >>> best = follower.answer(lambda model: model.recommend_user(7, top=10))
        """
        model = self.model
        try:
            return request(model)
        except (AcuError, OSError):
            if self.refresh() is model:
                raise
        return request(self.model)

    def close(self) -> None:
        """Stop following. The last model still serves."""
        self._closed.set()
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def follow(path: str | os.PathLike[str], every: float = 5.0, users: bool = False) -> Follower:
    """Load a model, and swap it for each later one that becomes current in its folder.

    A thread loads the new model while the old one serves, so no request waits or fails. Start
    following in each process of a server, since threads do not survive a fork.

    Args:
        path: The output folder of `condense`, `train-acu`, `update` or a serving export.
        every: The seconds between two looks at its manifest.
        users: Whether to read each model's own users, if it has any, before it serves. Otherwise
            the first request for one of them waits until all are read.

    Returns:
        The `Follower`, which is also a context manager.

    Raises:
        AcuError: If the folder holds no model.

    Example:
        >>> with acu_spark.follow(folder) as follower:
        ...     best = follower.model.recommend({1: 5.0, 8: 1.0})
    """
    return Follower(path, every, users)
