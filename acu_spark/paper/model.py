"""From the paper solver's row blocks to a model that serves users, and to each ACU's members."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from acu_spark.acus.clustering import Assigned, Located, Routed, reply, route
from acu_spark.acus.members import Clusters
from acu_spark.acus.rows import DenseRows
from acu_spark.algorithms import acu_rows, bayes, kmeans, paper
from acu_spark.algorithms.acu_rows import AcuRows
from acu_spark.algorithms.paper import Block
from acu_spark.algorithms.predictor import Predictor
from acu_spark.algorithms.rating_model import RatingModel, Scale
from acu_spark.blocks import BLOCK, DEVICE, Blocks, map_blocks, send_blocks
from acu_spark.device import Device
from acu_spark.ingest.dataset import Dataset, UserBlock
from acu_spark.paper.row_blocks import RowBlocks, Rows, factors
from acu_spark.training.affinity import PASSES
from acu_spark.training.fit import fit
from acu_spark.training.item_blocks import ItemLayout
from acu_spark.training.svd import Svd, truncated_svd

NOISE = 0.7  # of the variance about a user's mean; validation users then scale it
LEAST_SHARE = 0.01  # of the variance, for the users' means and for the noise


@dataclass(frozen=True)
class PaperFit:
    """Ratings as a user's mean plus the ACUs' mean row and principal axes, all blocks pooled.

    The paper says nothing of what people pick, so the affinity channel is the default solver's.
    """

    model: Blocks[Predictor]
    rows: RowBlocks
    spread: float  # the size of one z-score, in standardised ratings

    @property
    def regions(self) -> np.ndarray:
        """The row block of each ACU."""
        return np.arange(self.rows.count).repeat(self.rows.sizes)


def squares_about_means(users: UserBlock) -> np.ndarray:
    """The sum of the ratings' squared distances from their user's mean, and their number."""
    return np.array([(paper.centred(users.ratings).data ** 2).sum(), users.ratings.nnz])


def _row_sum(block: Block) -> np.ndarray:
    return (block.items @ block.acus.sum(axis=0)).astype(float)


def _centred_rows(total: np.ndarray, block: Block, rows: int) -> sp.csr_array:
    """Rank + 1 rows with the same Gram matrix as the block less the mean row."""
    mix = np.linalg.qr(np.column_stack([block.acus, np.ones(len(block.acus))]), mode="r")
    items = np.column_stack([block.items, -total / rows])
    return sp.csr_array((mix @ items.T).astype(np.float32))


def _with_ratings(
    model: Predictor, total: np.ndarray, axes: Svd, rows: int, scale: Scale, spread: float
) -> Predictor:
    generosity = np.full(len(total), max(1 - spread**2, LEAST_SHARE) ** 0.5)
    tastes = axes.vectors * (spread * np.sqrt(axes.squares / rows))
    rating = RatingModel(
        scale,
        (spread * total / rows).astype(np.float32),
        np.column_stack([generosity, tastes]).astype(np.float32),
        np.zeros(len(total), np.float32),
        max(NOISE * spread**2, LEAST_SHARE),
    )
    return replace(model, rating=rating)


def pool(
    data: Dataset, trained: RowBlocks, scale: Scale, affinity_rank: int, seed: int
) -> PaperFit:
    """The model of row blocks that were trained on the users of `data`."""
    squares, ratings = data.blocks.map(squares_about_means).sum()
    spread = float(squares / ratings) ** 0.5 / scale.deviation
    picks = fit(replace(data, rated=False), affinity_rank, seed).model
    total = trained.blocks.map(_row_sum).total().store()
    centred = map_blocks(_centred_rows, total.shared(), trained.blocks.each(), trained.rows).store()
    layout = ItemLayout.of(data.items + 1, trained.count)
    axes = truncated_svd(centred, sp.csr_array, layout, bayes.RANK - 1, PASSES, seed)
    inputs = (picks.each(), total.each(), axes.each())
    return PaperFit(
        map_blocks(_with_ratings, *inputs, trained.rows, scale, spread), trained, spread
    )


def _acu_factors(model: Predictor, block: Block, spread: float) -> np.ndarray:
    """A block's rows in the model's factors. Z-scores have no generosity, so that is 0."""
    assert model.rating
    axes = model.rating.factors
    along = spread * block.acus @ (block.items.T @ axes) - model.rating.means @ axes
    along[:, :1] = 0
    return (along / (axes * axes).sum(axis=0)).astype(np.float32)


def _deal_users(
    block: int, users: Located, bounds: list[int], regions: np.ndarray
) -> Iterator[tuple[int, Routed]]:
    """In turn, so that each row block gets users in proportion to its rows."""
    numbers = bounds[block] + np.arange(len(users.points))
    return route(
        block, users.points, users.in_core, regions[numbers % len(regions)], regions[-1] + 1
    )


def _gather_members(
    device: Device, model: Predictor, own: np.ndarray, routed: Iterator[Routed], least: int
) -> Iterator[tuple[int, Assigned]]:
    """An ACU has a place of its own along the axes of taste, and its members' mean elsewhere."""
    pieces = list(routed)
    places = acu_rows.positions(model, own, own[:, :0])
    axes = slice(min(1, places.shape[1]), places.shape[1])
    points = np.concatenate([piece.points for piece in pieces])
    # A folded-in vector is shrunk and a row is not, so only their directions can be compared.
    users = device.put(np.ascontiguousarray(points[:, axes]))
    centres = paper.normalised(device, device.put(places[:, axes].T), 1).T
    labels = kmeans.assign(device, users, centres)
    kmeans.fill(device, users, centres, labels, least)
    means = device.get(kmeans.centroids(device, device.put(points), labels, len(places)))
    means[:, axes] = places[:, axes]
    return reply(pieces, labels, means)


def acu_factors(fitted: PaperFit) -> Blocks[np.ndarray]:
    """Each row block's ACUs in the model's rating factors."""
    blocks = fitted.rows.blocks.each()
    return map_blocks(_acu_factors, fitted.model.shared(), blocks, fitted.spread).store()


def assign_members(
    data: Dataset, users: Blocks[Located], fitted: PaperFit, own: Blocks[np.ndarray], least: int
) -> Blocks[Assigned]:
    """Each block is a set of centroids for everyone, so any share of the users suits any block.

    A user joins the ACU of their block that leans most as they do, unless another needs members.
    """
    routed = send_blocks(own.count, _deal_users, BLOCK, users.each(), data.bounds, fitted.regions)
    inputs = (fitted.model.shared(), own.each(), routed.grouped())
    return send_blocks(users.count, _gather_members, DEVICE, *inputs, least)


def paper_rows(own: Blocks[np.ndarray], clusters: Clusters) -> AcuRows:
    """An ACU takes its generosity and its picks from its members."""
    means, affinities = clusters.sums.means()
    vectors = np.concatenate(own.collect())
    vectors[:, :1] = means[:, :1]
    return AcuRows(vectors, affinities.astype(np.float32))


def _send_rows(
    device: Device, number: int, rows: Rows, sizes: list[int], spans: list[slice]
) -> Iterator[tuple[int, np.ndarray]]:
    """The block's (acus, items) z-scores, to the spans that they belong to."""
    block = factors(device, rows)
    first = sum(sizes[:number])
    for at, span in enumerate(spans):
        acus = block.acus[max(span.start - first, 0) : max(span.stop - first, 0)]
        if len(acus):
            yield at, device.get(acus @ block.items[:-1].T)


def _dense(
    device: Device,
    model: Predictor,
    rows: AcuRows,
    number: int,
    scores: Iterator[np.ndarray],
    spans: list[slice],
    spread: float,
) -> DenseRows:
    assert model.rating
    span = spans[number]
    generosity = rows.factors[span, :1] @ model.rating.factors[:-1, :1].T
    ratings = model.rating.scale.restore(generosity + spread * np.concatenate(list(scores)))
    return DenseRows(ratings, rows.dense(device, replace(model, rating=None), span)[1])


def paper_dense_rows(
    fitted: PaperFit, rows: Blocks[AcuRows], spans: list[slice]
) -> Blocks[DenseRows]:
    trained = fitted.rows
    scores = send_blocks(
        len(spans), _send_rows, DEVICE, BLOCK, trained.blocks.each(), trained.sizes, spans
    )
    inputs = (fitted.model.shared(), rows.shared(), BLOCK, scores.grouped())
    return map_blocks(_dense, DEVICE, *inputs, spans, fitted.spread)
