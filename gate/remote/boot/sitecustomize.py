"""Loads the hook, then runs the `sitecustomize` that this one hides, if there is one."""

import os
import sys


class Unused(Warning):
    """Named in a -W option, to have this module loaded under -S."""


try:
    import nace_review_hook
    from nace_review_launch import FOLDER

    nace_review_hook.start_watching()
except BaseException as error:  # Python would only warn, and run the program ungated
    sys.stderr.write(f"nace-review: the gate could not be installed: {error!r}\n")
    sys.stderr.flush()
    os._exit(78)

sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != FOLDER]
if not sys.flags.no_site:
    this = sys.modules.pop("sitecustomize")
    try:
        import sitecustomize  # noqa: F401
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)
