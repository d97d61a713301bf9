"""The tables of the ACUs and the segments."""

_SUPPORT = {
    "support": "How many members really rated the item.",
    "observed_mean": "Their mean rating, rounded; null if they are fewer than 5.",
}
_MODELLED = "The modelled rating, within the input's scale; null for implicit data."
_SEGMENT = {"segment_id": "The segment's number, from 0."}
_LABEL_PARTS = {"label_parts": "The genres, titles and traits that its own name is made of."}
_COMPARED = {
    "item_id": "",
    "title": "",
    "lift": "The share of members who rated it, over the share of all users.",
    **_SUPPORT,
    "population_mean": "All users' mean rating, rounded; null under 5 ratings.",
}
_LISTED = {"kind": "liked or disliked.", "rank": "", **_COMPARED}
_SHARES = {
    "share": "The share of members' ratings that are of this genre.",
    "lift": "That share, over all users' share.",
    "member_share": "The average member's share, in which heavy users count no more than others.",
    "member_lift": "That share, over the average user's.",
    "leaning": "The share of members who give it more of their ratings than it has of all ratings.",
}

ACU_TABLES = {
    "segments": (
        "A segment: a group of ACUs.",
        {
            **_SEGMENT,
            "members": "How many users are in it.",
            "label": "Its name: what many members share, or the one that is pinned.",
            "acus": "How many ACUs are in it.",
            "ratings": "How many ratings its members gave.",
            "median_ratings": "How many its median member gave.",
            "mean_rating": "The mean of its ratings, rounded.",
            "recent_lift": "Its share of the fifth of users who were active last, over its share "
            "of all users; null without times.",
            "carried": "Whether it is still the last model's segment of this number.",
            "pinned": "Whether its name is from --segment-names.",
            **_LABEL_PARTS,
        },
    ),
    "segment_items": ("An item that sets a segment apart.", {**_SEGMENT, **_LISTED}),
    "segment_genres": (
        "A segment, and a genre or an era.",
        {
            **_SEGMENT,
            "kind": "genre or era.",
            "genre": "A genre in --items, or an era from the years that end the titles.",
            **_SHARES,
        },
    ),
    "segment_ratings": (
        "A segment and one of the 2,000 most rated items, if at least 5 members rated it.",
        {**_SEGMENT, **_COMPARED},
    ),
    "segment_trend": (
        "A segment in a day, week, month or year. The table is there if the ratings have times.",
        {
            **_SEGMENT,
            "period": "The period's first day, in UTC.",
            "ratings": "How many ratings its members gave in the period.",
            "share": "Their share of all the period's ratings.",
        },
    ),
    "segment_attributes": (
        "A value in --users that at least 5 members of a segment have.",
        {
            **_SEGMENT,
            "attribute": "The column's name.",
            "value": "The value, or a band of numbers.",
            "members": "How many members have it, rounded to the nearest 5.",
            "share": "Their share of the members who have any value.",
            "lift": "That share, over the same share of all users.",
            "run_id": "The run that read --users.",
        },
    ),
    "assignments": (
        "A user of assign's --ratings.",
        {
            "user_id": "",
            "acu_id": "The nearest ACU.",
            "segment_id": "That ACU's segment; null if the model has no segments.",
        },
    ),
    "acus": (
        "An Artificial Core User.",
        {
            "acu_id": "",
            "block": "The row block that trained it.",
            "members": "How many users it stands for.",
            "label": "What sets its members apart.",
            "ratings": "How many ratings its members gave.",
            "mean_rating": "Their mean, rounded.",
            **_LABEL_PARTS,
            "segment_id": "The segment that it is in.",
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
            "distance": "From the ACU's position; about 1 separates typical users.",
            "segment_id": "That ACU's segment.",
        },
    ),
    "acu_items": (
        "An item that sets an ACU apart. A like has at least 3 raters among its members, and a "
        "dislike 5.",
        {"acu_id": "", **_LISTED, "rating": _MODELLED},
    ),
    "acu_genres": (
        "An ACU and a genre.",
        {"acu_id": "", "genre": "A genre in --items.", **_SHARES},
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
            "position": "Near the centre of its members. A user belongs to the nearest.",
            "position_weights": "How much generosity, taste in ratings and picks count in it.",
        },
    ),
}
