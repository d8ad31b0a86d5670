"""What the hook adds to the start of a program that never imports LangChain."""

import os
import subprocess
import sys
import time

from gate.remote.boot.nace_review_launch import SETTINGS, hooked

STARTS = 50


def milliseconds(command, environment):
    began = time.perf_counter()
    subprocess.run(command, env=environment, check=True)
    return (time.perf_counter() - began) * 1000


if __name__ == "__main__":
    settings = dict.fromkeys(SETTINGS, "1") | {"NACE_REVIEW_STATUS_FILE": os.devnull}
    gated = hooked(os.environ, settings)
    for name, command in {"Python": [sys.executable, "-c", ""], "Node": ["node", "-e", ""]}.items():
        # The fastest start is the one that other work on the machine disturbed least.
        pairs = [(milliseconds(command, gated), milliseconds(command, None)) for _ in range(STARTS)]
        with_hook, without = map(min, zip(*pairs, strict=True))
        print(f"{name}: {with_hook - without:.1f} ms more, by the fastest of {STARTS} starts")
