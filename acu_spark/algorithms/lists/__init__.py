"""The default lists: a blend of signals, with weights that are learnt on validation data."""
