"""Learners that take one event at a time. `learner.Learner` is the interface of them all."""
