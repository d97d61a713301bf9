"""Everything that is kept in files: scratch arrays, tables, runs and models."""
