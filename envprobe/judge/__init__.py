"""One evaluation of the rules: a pure function of a host, a launch, a model and the matrix."""
