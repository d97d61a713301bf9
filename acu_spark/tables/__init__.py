"""What the tables and their columns mean, for the catalog's comments and for the docs."""

from acu_spark.tables.acus import ACU_TABLES

SHARED = {
    "user_id": "The user's id, in the input's type.",
    "item_id": "The item's id, in the input's type.",
    "acu_id": "The ACU's number, from 0.",
    "rank": "The place in the list, from 1.",
    "title": "The item's title in --items.",
}
_NEIGHBORS = {
    "neighbor_id": "The neighbour's id.",
    "rank": "",
    "similarity": "The cosine of the two whole vectors, above 0.",
}

# For each table, what a row is, and its columns. An empty text stands for the one in SHARED.
TABLES: dict[str, tuple[str, dict[str, str]]] = {
    "core_users": (
        "A core user.",
        {"user_id": "", "rank": "", "score": "What --method ranks users by."},
    ),
    "core_ratings": (
        "A core user's real rating.",
        {"user_id": "", "item_id": "", "rating": "Null for implicit data."},
    ),
    "user_neighbors": (
        "One of a user's nearest users. Ties go to the smaller id.",
        {"user_id": "", **_NEIGHBORS},
    ),
    "item_neighbors": (
        "One of an item's nearest items. Ties go to the smaller id.",
        {"item_id": "", **_NEIGHBORS},
    ),
    **ACU_TABLES,
    "items": (
        "A rated item.",
        {
            "item_id": "",
            "title": "",
            "ratings": "How many users rated it.",
            "genres": "Its genres in --items.",
            "mean_rating": "Its mean rating, rounded; null under 5 ratings.",
        },
    ),
    "acu_quality": (
        "A number of ACUs that was tried on the validation users.",
        {
            "acus": "The number.",
            "rmse": "Of predicted ratings.",
            "ndcg": "Of lists of 30 among the 4,096 most rated items.",
        },
    ),
    "metrics": (
        "A score on held-out ratings.",
        {
            "model": "blend for the default lists, acu for the ACUs alone, or a baseline.",
            "metric": "Such as ndcg@10, recall@10, coverage@10, rmse or mae.",
            "value": "The score.",
            "standard_error": "Of the score, over the users. Coverage has none.",
            "split": "What was held back: future, next or random; or given, for --ratings.",
        },
    ),
    "predictions": (
        "A row of --pairs, with its other columns after these.",
        {
            "user_id": "",
            "item_id": "",
            "prediction": "The predicted rating; for implicit data, the score.",
            "score": "What recommend orders lists by, to rank candidates again.",
            "unknown_user": "Whether the user has no history, here or in --ratings.",
            "unknown_item": "Whether the model lacks the item.",
        },
    ),
    "recommendations": (
        "An item in a user's list.",
        {
            "user_id": "",
            "item_id": "",
            "rank": "",
            "score": "What the list is ordered by, before any --diversity.",
            "title": "",
            "source": "personal, or popular if no item of the history is known.",
        },
    ),
    "audiences": (
        "A user in an item's list.",
        {
            "item_id": "",
            "user_id": "",
            "rank": "",
            "score": "The logarithm of how likely the user is to choose the item soon.",
        },
    ),
    "item_links": (
        "A link from an item in a history to an item that it speaks for.",
        {
            "kind": "copicks, follows or ease.",
            "item_id": "",
            "linked_id": "The item that it speaks for; with a weight below 0, against.",
            "weight": "How strongly. Only weights of one kind compare.",
        },
    ),
    "item_trends": (
        "A rated item, with its events. In the decayed counts, a new event counts 1.",
        {
            "item_id": "",
            "picked_total": "How many users picked it.",
            "picked_short": "The same, with a half-life of 0.3% of all the events.",
            "picked_medium": "With one of 2%. Users without a history get lists by this span.",
            "picked_long": "With one of 10%.",
            **{
                f"liked_{span}": f"picked_{span} for ratings that reach the mean, to within 1."
                for span in ("total", "short", "medium", "long")
            },
        },
    ),
    "blend_weights": (
        "The weight of a feature in the default lists.",
        {
            "horizon": "next-visit or next-item.",
            "objective": "liked or picked.",
            "feature": "A signal. A number in its name is the decay of earlier events.",
            "short_weight": "For a history of up to short_length items.",
            "long_weight": "For one of long_length or more. Other weights lie between the two.",
            "short_length": "The length of a short history.",
            "long_length": "The length of a long one.",
        },
    ),
    "catalogue": (
        "An item of --items, rated or not.",
        {
            "item_id": "",
            "title": "",
            "genres": "Its genres in --items.",
            "tags": "What its columns say of it, by which it is scored until it has ratings.",
        },
    ),
    "acu_export": (
        "An ACU's rating, as ordinary training data.",
        {
            "user_id": "The ACU's number.",
            "item_id": "",
            "rating": "The modelled rating; for implicit data, the affinity where it is above 0.",
        },
    ),
    "user_vectors": (
        "A user of the model, for a vector index.",
        {"id": "The user's id.", "vector": "Its product with an item's is the affinity score."},
    ),
    "item_vectors": (
        "An item of the model, for a vector index.",
        {"id": "The item's id.", "vector": "Its product with a user's is the affinity score."},
    ),
    "bad_rows": (
        "An input row that was set aside, as text.",
        {
            **dict.fromkeys(("user_id", "item_id", "rating", "timestamp"), "As in the input."),
            "reason": "What is wrong.",
        },
    ),
    "run_history": (
        "A finished run in this output, pruned ones included.",
        {
            "run_id": "Its folder under runs.",
            "command": "What it ran.",
            "finished": "When, in UTC.",
            "seconds": "The time in its stages.",
            "fingerprint": "A hash of the input's rows, whatever their order.",
            **{name: f"How many {name} it read." for name in ("users", "items", "ratings")},
            "acus": "How many ACUs it made.",
            "rmse": "The ACUs' RMSE, if it evaluated them.",
            "ndcg": "Their nDCG@10.",
        },
    ),
    "item_factors": (
        "An item of the model.",
        {
            "item_id": "",
            "ratings": "How many users rated it.",
            "affinity": "Its vector in the affinity channel.",
            "mean": "Its mean, in deviations from the global mean.",
            "doubt": "The variance that comes of having few ratings.",
            "factors": "Its vector in the rating channel.",
        },
    ),
    "user_factors": (
        "A user of the model, with the history that predict and recommend serve them from.",
        {
            "user_id": "",
            "item_ids": "The items that they rated.",
            "ratings": "Their ratings, in the same order.",
            "role": "train, validation or test.",
            "core_rank": "Their place in the core, or null.",
            "factors": "Their vector in the rating channel.",
            "timestamps": "The times of their ratings in seconds, or null.",
        },
    ),
}


def comments(table: str) -> dict[str, str]:
    columns = TABLES.get(table.removeprefix("holdout_"), ("", {}))[1]
    return SHARED | {name: text for name, text in columns.items() if text}
