"""What the driver knows of stored output: runs, manifests, schemas and models."""
