"""A model beside its baselines, on ratings that none of them has learnt from."""
