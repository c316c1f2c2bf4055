"""What a launch's words ask for."""
