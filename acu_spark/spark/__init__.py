"""The only code that imports pyspark: sessions, readers and task scheduling."""
