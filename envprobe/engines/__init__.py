"""One folder for each engine. The layers below are handed an engine, and never import one."""
