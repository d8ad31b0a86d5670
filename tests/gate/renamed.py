"""Runs the self-test once for each name given, with that name changed in the libraries' source."""

import os
import re
import sys
from importlib.machinery import SourceFileLoader

import langsmith.run_helpers  # noqa: F401  # slow to import, and the same for every name


def outcome(name):
    word, get_code = re.compile(rf"\b{name}\b"), SourceFileLoader.get_code

    def renamed(loader, module):
        if module.startswith(("langgraph", "langchain")):
            source = loader.get_source(module)
            if name in source:
                return loader.source_to_code(word.sub(f"{name}2", source), loader.path)
        return get_code(loader, module)

    SourceFileLoader.get_code = renamed
    # The libraries must still work by themselves, or the failure would prove nothing.
    from langchain_core.tools import StructuredTool
    from langgraph.prebuilt import ToolNode

    ToolNode([StructuredTool(name="nothing", args_schema={}, func=str)])
    try:
        from gate.langchain import hook

        hook.install()
        hook.self_test()
    except Exception as error:
        return f"fails: {error!r}"
    return "passes"


for each in sys.argv[1:]:
    if not os.fork():
        print(each, outcome(each), flush=True)
        os._exit(0)
    os.wait()
