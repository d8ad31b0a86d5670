"""Private names of LangChain and LangGraph that the app needs. A new release may move them."""

from langchain_core._api import suppress_langchain_beta_warning
from langgraph._internal._constants import CONFIG_KEY_RESUMING
from langgraph.checkpoint.serde.types import _DeltaSnapshot as DeltaSnapshot
from langgraph_sdk.runtime import _ExecutionRuntime as ExecutionRuntime
from langgraph_sdk.runtime import _ReadRuntime as ReadRuntime

__all__ = [
    "CONFIG_KEY_RESUMING",
    "DeltaSnapshot",
    "ExecutionRuntime",
    "ReadRuntime",
    "suppress_langchain_beta_warning",
]
