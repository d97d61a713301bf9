"""How often each item has been picked and liked: ever, and lately."""

from dataclasses import dataclass

import numpy as np

# As shares of all the events, so that they suit a shop of any pace.
HALF_LIVES = {"short": 0.003, "medium": 0.02, "long": 0.1}
SPANS = ("total", *HALF_LIVES)
FORGOTTEN = 16  # half-lives
LIKED_STEP = 2.0
TIMELINE_POINTS = 512


@dataclass(frozen=True)
class Timeline:
    """For some rising times, the share of all the events that came later."""

    times: np.ndarray
    ages: np.ndarray

    @classmethod
    def of(cls, sample: np.ndarray) -> "Timeline":
        """From the times of all the events or of an even sample. It is finest at the end."""
        times, counts = np.unique(sample, return_counts=True)
        ages = 1 - (np.cumsum(counts) - counts / 2) / max(len(sample), 1)
        known = np.isfinite(times)
        times = times[known]
        ages = ages[known]
        if len(times) > TIMELINE_POINTS:
            wanted = np.geomspace(ages[0], ages[-1], TIMELINE_POINTS)
            kept = np.unique(np.searchsorted(-ages, -wanted).clip(0, len(ages) - 1))
            return cls(times[kept], ages[kept])
        return cls(times, ages)

    @property
    def timed(self) -> bool:
        """Whether the times tell any events apart."""
        return len(self.times) > 1

    def age_of(self, times: np.ndarray) -> np.ndarray:
        return np.interp(times, self.times, self.ages, left=1.0)

    def time_at(self, age: float) -> float:
        return float(np.interp(-age, -self.ages, self.times))


def decayed_counts(items: np.ndarray, ages: np.ndarray, half_life: float, width: int) -> np.ndarray:
    """Each of `width` items' events, of which each counts half as much after a half-life."""
    recent = ages < FORGOTTEN * half_life
    return np.bincount(items[recent], np.exp2(-ages[recent] / half_life), width)


@dataclass(frozen=True)
class Trends:
    """The counts of different events add up. Without times, every span has the total."""

    picked: np.ndarray  # (SPANS, items + 1)
    liked: np.ndarray

    @classmethod
    def of(
        cls, items: np.ndarray, liked: np.ndarray, ages: np.ndarray | None, width: int
    ) -> "Trends":
        """From each event's item, whether it was liked, and the share of the events after it."""

        def count(chosen: np.ndarray | slice) -> np.ndarray:
            some = items[chosen]
            total = np.bincount(some, minlength=width).astype(float)
            if ages is None:
                return np.stack([total] * len(SPANS))
            own = ages[chosen]
            recent = (decayed_counts(some, own, one, width) for one in HALF_LIVES.values())
            return np.stack([total, *recent])

        picked = count(slice(None))
        return cls(picked, picked if liked.all() else count(liked))

    def __add__(self, other: "Trends") -> "Trends":
        return Trends(self.picked + other.picked, self.liked + other.liked)

    def take(self, rows: np.ndarray) -> "Trends":
        return Trends(self.picked[:, rows], self.liked[:, rows])

    def aged(self, share: float) -> "Trends":
        """The counts once further events have come, which are this share of them all."""
        kept = np.exp2(-share / np.array([np.inf, *HALF_LIVES.values()]))[:, None]
        return Trends(self.picked * kept, self.liked * kept)

    def rounded(self) -> "Trends":
        """The likes in steps of two from what the picks lead one to expect, so that none shows."""
        expected = self.picked * np.round(self.liked[0].sum() / max(self.picked[0].sum(), 1), 2)
        liked = expected + LIKED_STEP * np.round((self.liked - expected) / LIKED_STEP)
        return Trends(self.picked, liked.clip(0, self.picked))
