"""For `nace-review run`: prints the seconds that each of 600 allowed calls took."""

import time

from langchain_core.tools import StructuredTool

read = StructuredTool.from_function(
    lambda page: "A line of a report. " * 15,
    name="read",
    description="Reads a page.",
    metadata={"readOnlyHint": True},
)
for page in range(600):
    began = time.monotonic()
    read.invoke({"page": page})
    print(time.monotonic() - began)
