"""`update`: start a stream's model, learn each batch, and keep the files tidy.

Each step reads the output's manifest and commits a new one, and nothing is held between steps. So
a job that is killed at any moment carries on to the same model.
"""
