"""What a launch holds on each GPU, as ranges."""
