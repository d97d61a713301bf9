"""The tables of the ACUs and the segments."""

_SUPPORT = {
    "support": "How many members really rated the item.",
    "observed_mean": "Their mean rating, rounded; null if they are fewer than 5.",
}
_MODELLED = "The modelled rating, within the input's scale; null for implicit data."

ACU_TABLES = {
    "acus": (
        "An Artificial Core User.",
        {
            "acu_id": "",
            "block": "The row block that trained it.",
            "members": "How many users it stands for.",
            "label": "What sets its members apart.",
            "ratings": "How many ratings its members gave.",
            "mean_rating": "Their mean, rounded.",
        },
    ),
    "acu_ratings": (
        "An ACU and an item. Every pair has a row.",
        {
            "acu_id": "",
            "item_id": "",
            "rating": _MODELLED,
            "affinity": "Modelled, in proportion to how likely a member is to pick the item.",
            **_SUPPORT,
        },
    ),
    "user_acus": (
        "A user of the input.",
        {
            "user_id": "",
            "acu_id": "The ACU that stands for the user.",
            "distance": "From the centre of its members; about 1 separates typical users.",
        },
    ),
    "acu_items": (
        "An item that sets an ACU apart, rated by at least 3 of its members.",
        {
            "acu_id": "",
            "kind": "liked or disliked.",
            "rank": "",
            "item_id": "",
            "title": "",
            "lift": "The share of members who rated it, over the share of all users.",
            "rating": _MODELLED,
            **_SUPPORT,
            "population_mean": "All users' mean rating, rounded; null under 5 ratings.",
        },
    ),
    "acu_genres": (
        "An ACU and a genre.",
        {
            "acu_id": "",
            "genre": "A genre in --items.",
            "share": "The share of members' ratings that are of this genre.",
            "lift": "That share, over all users' share.",
        },
    ),
    "acu_core_users": (
        "One of the 5 real core users nearest to an ACU.",
        {"acu_id": "", "user_id": "", "rank": "", "distance": "As in user_acus."},
    ),
    "acu_factors": (
        "An ACU as vectors.",
        {
            "acu_id": "",
            "factors": "In the rating channel.",
            "affinity": "In the affinity channel.",
            "position": "The centre of its members, where distances are measured.",
        },
    ),
}
