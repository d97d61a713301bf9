"""The ACU paper: its solver (Algorithms 1 and 3), and its measurements (Algorithms 2 and 4)."""
