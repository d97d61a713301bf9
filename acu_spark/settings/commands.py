"""The commands, and the groups of them that share options."""

COMMANDS = {
    "condense": "Select the core, train ACUs, evaluate them and write a report.",
    "select-core": "Find exact cosine neighbours, and rank the core users.",
    "train-acu": "Condense all users into Artificial Core Users.",
    "evaluate": "Score a model on held-out ratings, beside baselines.",
    "predict": "Predict ratings for (user, item) pairs.",
    "recommend": "List each user's best items.",
    "audience": "List the best users for each of some items.",
    "assign": "Place any users in the ACUs and the segments.",
    "export": "Write the ACUs as ratings, vectors for an index, or a model for serving.",
    "sql": "Query a model's tables.",
    "replay": "Score online learners on ratings in time order.",
    "update": "Keep a model current from a stream of ratings.",
    "runs": "List the runs in an output folder.",
    "rollback": "Make an earlier run of an output folder current again.",
    "reproduce": "Redo the tables and figures of the ACU paper.",
}
REQUIRED = {
    "select-core": ("ratings",),
    "train-acu": ("ratings",),
    "evaluate": ("model",),
    "predict": ("model", "pairs"),
    "recommend": ("model",),
    "audience": ("model", "items"),
    "assign": ("model", "ratings"),
    "export": ("model",),
    "sql": ("model",),
    "replay": ("ratings",),
    "update": ("model", "events"),
    "reproduce": ("ratings",),
}

TRAIN = ("condense", "train-acu")
SELECT = ("select-core", *TRAIN)
SERVE = ("evaluate", "predict", "recommend", "audience", "assign")
BATCH = (*SELECT, *SERVE, "replay", "reproduce")  # read --ratings
READ = (*BATCH, "update")  # read ratings in any form
TIMELESS = ("select-core", "assign", "reproduce")  # use times only to settle repeats
WRITE = (*READ, "export")
