"""Looking through what-ifs: for the smallest change that works, and for the grid of alternatives."""
