"""The folder that `nace-review run` puts on PYTHONPATH.

Every Python that the command starts loads these files, whatever its version and its packages.
So they use plain syntax and import next to nothing.
"""
