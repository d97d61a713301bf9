"""The default solver: held-out users, a randomised SVD, and variational Bayes."""
