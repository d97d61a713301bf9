"""Find the inputs, work out their form, and read them with Spark."""
