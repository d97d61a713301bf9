"""Core users: how they are scored and ranked, and lists that come from them alone."""
