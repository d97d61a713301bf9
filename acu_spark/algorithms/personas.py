"""What sets one ACU's members apart from everyone, judged on their real ratings."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.special import xlogy

SHOWN = 10  # items of each kind
FEWEST_RATERS = 3
SURE = 2.0  # standard errors by which a genre or a mood must stand out to enter a label
MOOD = 0.35  # deviations by which members rate above or below everyone to be named for it


@dataclass(frozen=True)
class Totals:
    """What is true of all users together."""

    users: int
    counts: np.ndarray  # (items,)
    means: np.ndarray | None  # (items,) mean ratings; None for implicit data
    deviation: float
    genres: sp.csr_array  # (genres, items), 1 where the item has the genre


@dataclass(frozen=True)
class Persona:
    """How one ACU's members differ from all users."""

    liked: np.ndarray  # items, the most distinctive first
    disliked: np.ndarray
    genres: np.ndarray  # those that the members surely favour, the most favoured first
    genre_shares: np.ndarray  # (genres,) of the members' ratings
    genre_lifts: np.ndarray
    generosity: float | None  # how far members rate above everyone's mean for the same items


def _surprise(seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """By how many standard errors counts exceed what is expected (signed Poisson deviance)."""
    deviance = 2 * (xlogy(seen, seen / np.maximum(expected, 1e-12)) - seen + expected)
    return np.sign(seen - expected) * np.sqrt(np.maximum(deviance, 0))


def _best(scores: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    candidates = np.flatnonzero(eligible)
    return candidates[np.argsort(-scores[candidates], kind="stable")[:SHOWN]]


def describe(totals: Totals, support: np.ndarray, sums: np.ndarray) -> Persona:
    """`support` and `sums` are the (items,) count and sum of the members' ratings of each item.

    Expectations allow for how active and how generous the members are, so that neither
    blockbusters nor a general mood fill the lists.
    """
    activity = support.sum() / totals.counts.sum()
    seen = totals.genres @ support
    expected = totals.genres @ totals.counts * activity
    favour = _surprise(seen, expected)
    rated = np.flatnonzero(support >= FEWEST_RATERS)
    raters = support[rated]
    picked = _surprise(raters, totals.counts[rated] * activity)
    if totals.means is None:
        liked = _best(picked, picked > 0)
        disliked = rated[:0]
        generosity = None
    else:
        generosity = float((sums.sum() - support @ totals.means) / support.sum())
        means = sums[rated] / raters
        usual = sums.sum() / support.sum()
        z_scores = (means - totals.means[rated] - generosity) * raters**0.5 / totals.deviation
        liked = _best(picked + z_scores, (picked + z_scores > 0) & (means >= usual))
        disliked = _best(
            -z_scores, (z_scores < 0) & (means < np.minimum(usual, totals.means[rated]))
        )
    lifts = seen / np.maximum(expected, 1e-12)
    return Persona(
        rated[liked],
        rated[disliked],
        _best(favour, favour > SURE),
        seen / support.sum(),
        lifts,
        generosity,
    )


def label(persona: Persona, deviation: float, genres: list[str], titles: list[str]) -> str:
    """Such as "Horror, hard to please: Alien; The Thing". `titles` are the liked items'."""
    traits = [" and ".join(genres[genre] for genre in persona.genres[:2])]
    if abs(mood := (persona.generosity or 0) / deviation) > MOOD:
        traits.append("generous" if mood > 0 else "hard to please")
    head = ", ".join(filter(None, traits))
    text = ": ".join(filter(None, [head[:1].upper() + head[1:], "; ".join(titles[:2])]))
    return text or "Mixed tastes"
