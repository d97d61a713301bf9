"""Find input files and work out their form, before any engine reads them."""
