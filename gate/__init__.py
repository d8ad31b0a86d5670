"""Checks tool calls before they run. Names load on first use, so importing this is free."""

from importlib import import_module

_HOMES = {
    "GateError": "errors",
    "ToolDenied": "errors",
    "Call": "core.call",
    "Policy": "core.policy",
    "Rule": "core.policy",
    "Thresholds": "core.policy",
    "Verdict": "core.verdict",
    "DrexError": "drex.errors",
    "NaceAutoModeMiddleware": "langchain.middleware",
    "NaceClassifier": "drex.classifier",
    "NaceModelRouterMiddleware": "langchain.routing.models",
    "NaceRouter": "langchain.routing.router",
    "Unsure": "langchain.routing.router",
    "nace_conditional_edge": "langchain.routing.router",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'gate' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
