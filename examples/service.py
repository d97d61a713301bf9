"""A web service that follows an output folder.

ACU_MODEL=output uvicorn examples.service:app --workers 2
"""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query
from pydantic import BaseModel, Field

import acu_spark
from acu_spark.model import Model, Recommendation


@asynccontextmanager
async def following(app: FastAPI) -> AsyncIterator[None]:
    every = float(os.environ.get("ACU_EVERY", "5"))
    with acu_spark.follow(os.environ["ACU_MODEL"], every, users=True) as app.state.follower:
        yield


app = FastAPI(lifespan=following)


class Request(BaseModel, extra="forbid"):
    history: dict[str, float] | list[int | str]  # {item: rating}, or items
    top: int = Field(10, le=1000)


def listed(recommend: Callable[[Model], list[Recommendation]]) -> dict[str, Any]:
    """A list, and the run that made it."""
    model = app.state.follower.model
    try:
        return {"run_id": model.run_id, "items": [one._asdict() for one in recommend(model)]}
    except acu_spark.AcuError as error:
        raise HTTPException(400, str(error)) from None


@app.post("/recommendations")
def for_history(request: Request) -> dict[str, Any]:
    return listed(lambda model: model.recommend(request.history, request.top))


@app.get("/users/{user_id}/recommendations")
def for_user(user_id: str, top: Annotated[int, Query(le=1000)] = 10) -> dict[str, Any]:
    """A serving export has no users, so this needs the whole output."""
    return listed(lambda model: model.recommend_user(user_id, top))


@app.get("/health")
def health() -> dict[str, Any]:
    follower = app.state.follower
    return {"run_id": follower.model.run_id, "stale": follower.error is not None}
