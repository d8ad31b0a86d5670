"""Settings of the interpreter, for a process that has started and will now serve."""

import gc


def tune_gc() -> None:
    gc.freeze()  # Full collections need not walk the libraries again.
    gc.set_threshold(20_000)  # Most of a request's objects are gone before a collection sees them.
    gc.enable()
