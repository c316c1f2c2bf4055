"""Runs in the launch's own interpreter, which may be Python 3.9 and has no envprobe.

It is loaded under a name of its own, imports only the standard library and what the engine brings, and reports what
happens as events. It judges nothing: `envprobe.rehearsal.verdict` does.
"""
