"""Synthetic ratings with heavy tails and planted tastes: the built-in sample and benchmark data."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

GENRES = {
    "Action": "Strike Pursuit Fury Siege Recoil Getaway",
    "Animation": "Puffin Balloon Teapot Acorn Kite Marble",
    "Comedy": "Mix-Up Holiday Roommate Prank Picnic In-Laws",
    "Crime": "Heist Alibi Racket Informant Ransom Verdict",
    "Documentary": "Archive Glacier Harvest Census Reef Testimony",
    "Drama": "Inheritance Letter Orchard Vigil Homecoming Promise",
    "Fantasy": "Dragon Spell Crown Oracle Griffin Amulet",
    "Horror": "Cellar Haunting Crypt Scream Ritual Swarm",
    "Musical": "Encore Chorus Waltz Overture Ballad Revue",
    "Romance": "Kiss Courtship Valentine Wedding Serenade Embrace",
    "Sci-Fi": "Orbit Android Nebula Signal Colony Wormhole",
    "Western": "Outlaw Canyon Saloon Stampede Sheriff Frontier",
}
ADJECTIVES = (
    "Amber Broken Crimson Distant Eleventh Forgotten Golden Hidden Iron Last Midnight Northern "
    "Painted Quiet Restless Silver Twisted Unlikely Velvet Winter"
)
START, SPAN = 1_500_000_000, 200_000_000  # seconds
FINE_TASTES = 8
NICHES = 8  # within each genre of a large catalogue; a user leans to one of them


@dataclass(frozen=True)
class Shape:
    """How much data to make. Counts per user are log-normal above `least`."""

    users: int
    items: int
    mean: float  # ratings a user
    least: int


SHAPES = {
    "sample": Shape(3_000, 800, 60, 10),
    "ml-1m": Shape(6_040, 3_706, 166, 20),
    "ml-20m": Shape(138_493, 27_278, 144, 20),
    "sparse": Shape(1_000_000, 100_000, 5, 1),
    "dense": Shape(50_000, 500, 200, 50),
    "catalogue": Shape(100_000, 500_000, 60, 10),
}


def items(count: int) -> pa.Table:
    """`item_id, title, genres`. Item n belongs to genre n modulo 12."""
    genres, adjectives, titles = list(GENRES), ADJECTIVES.split(), []
    for item in range(count):
        turn, genre = divmod(item, len(genres))
        nouns = GENRES[genres[genre]].split()
        part, turn = divmod(turn, len(nouns) * len(adjectives))
        words = adjectives[(turn // len(nouns) + 7 * turn) % 20], nouns[turn % len(nouns)]
        titles.append(" ".join(["The", *words, *([str(part + 1)] if part else [])]))
    kinds = [genres[item % len(genres)] for item in range(count)]
    return pa.table({"item_id": np.arange(count) + 1, "title": titles, "genres": kinds})


def _picks(
    shape: Shape, tastes: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Distinct (user, item) pairs: a genre by the user's taste, then an item by popularity."""
    genres, places = tastes.shape[1], -(-shape.items // tastes.shape[1])
    niches = int(np.clip(shape.items // 1500, 1, NICHES))
    extra = rng.lognormal(0, 1.2, shape.users)
    wanted = shape.least + np.rint(extra * (shape.mean - shape.least) / extra.mean())
    wanted = np.minimum(wanted, max(1, 0.6 * shape.items)).astype(np.int64)
    popularity = np.cumsum((np.arange(places) + 1 + places / (130 + 30 * niches)) ** -1.5)
    ladder = np.cumsum(np.exp(tastes), axis=1)
    ladder = (ladder / ladder[:, -1:] + np.arange(shape.users)[:, None]).ravel()
    cells = np.empty(0, np.int64)
    for attempt in range(12):  # Repeats are drawn again, from an ever flatter distribution.
        missing = wanted - np.bincount(cells // shape.items, minlength=shape.users)
        user = np.repeat(np.arange(shape.users), missing)
        genre = np.searchsorted(ladder, user + rng.random(len(user))) % genres
        luck = rng.random(len(user)) ** (1 / (1 + attempt**2 / 4))
        place = np.searchsorted(popularity, luck * popularity[-1])
        if niches > 1:
            niche = (tastes[user, genre] * 1e6).astype(np.int64) % niches
            place += (rng.random(len(user)) < 0.4) * (niche - place % niches)
        item = place * genres + genre
        drawn = np.sort(user * shape.items + item % shape.items)
        cells = np.sort(np.concatenate([cells, drawn]), kind="stable")
        cells = cells[np.diff(cells, prepend=-1) > 0]
    return np.divmod(cells, shape.items)


def ratings(shape: Shape, seed: int = 0) -> pa.Table:
    """`user_id, item_id, rating, timestamp`, in half stars from 0.5 to 5.

    A user loves two genres and dislikes one, which sways both what they pick and how they rate it.
    """
    rng = np.random.default_rng(seed)
    tastes = rng.normal(0, 0.3, (shape.users, len(GENRES)))
    for lean in (1.8, 1.1, -1.5):
        tastes[np.arange(shape.users), rng.integers(len(GENRES), size=shape.users)] += lean
    user, item = _picks(shape, tastes, rng)
    quality = rng.normal(0, 0.4, shape.items) - 0.5 * np.sqrt(np.arange(shape.items) / shape.items)
    stars = 3.3 + quality[item] + rng.normal(0, 0.35, shape.users)[user]
    stars += 0.45 * tastes[user, item % len(GENRES)] + rng.normal(0, 0.6, len(user))
    for _ in range(FINE_TASTES):
        stars += rng.normal(0, 0.35, shape.users)[user] * rng.normal(0, 0.35, shape.items)[item]
    joined = rng.random(shape.users)[user]
    moment = joined + (1 - joined) * rng.random(len(user)) ** 3
    return pa.table(
        {
            "user_id": user + 1,
            "item_id": item + 1,
            "rating": np.clip(np.rint(2 * stars) / 2, 0.5, 5),
            "timestamp": START + (SPAN * moment).astype(np.int64),
        }
    )
