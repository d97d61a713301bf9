"""Online learning: replaying past events, and keeping a model current from a stream."""
