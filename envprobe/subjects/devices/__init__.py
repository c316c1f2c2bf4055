"""The GPUs that a launch gets, and how they are linked."""
