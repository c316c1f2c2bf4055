"""Runs a launch's own engine on pretended GPUs, in a sandbox, and returns a record of how far it got."""
