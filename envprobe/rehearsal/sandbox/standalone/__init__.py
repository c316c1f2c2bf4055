"""Programs that run outside envprobe's process, some of them in an image's Python, which may be as old as 3.9.

They import only the standard library and each other.
"""
