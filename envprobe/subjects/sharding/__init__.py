"""Each rank's share of the model."""
