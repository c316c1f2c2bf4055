"""Models that the ranks cannot share."""
