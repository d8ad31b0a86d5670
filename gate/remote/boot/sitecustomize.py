"""Arms the hook, then runs the `sitecustomize` that this one hides, if there is one."""

import os
import sys

try:
    import nace_review_hook

    nace_review_hook.arm()
except BaseException as error:  # Python would only warn, and run the program ungated
    sys.stderr.write(f"nace-review: the gate could not be installed: {error!r}\n")
    sys.stderr.flush()
    os._exit(78)

sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != nace_review_hook.FOLDER]
this = sys.modules.pop("sitecustomize")
try:
    import sitecustomize  # noqa: F401
except ImportError as error:
    if error.name != "sitecustomize":
        raise
finally:
    sys.modules.setdefault("sitecustomize", this)
