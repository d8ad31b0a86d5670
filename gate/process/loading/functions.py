"""A typed function or method, as a graph of one step."""

from __future__ import annotations

import asyncio
import copy
import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_type_hints
from uuid import uuid4

from langchain_core.messages import convert_to_messages
from langchain_core.runnables import Runnable
from langgraph.channels import EphemeralValue
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import START
from langgraph.func import entrypoint
from langgraph.store.base import BaseStore
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    create_model,
)

from gate.errors import LoadError
from gate.process.loading.importing import Imported

_SHARED = (Runnable, BaseCheckpointSaver, BaseStore)  # what a copied instance keeps as it is


class WrongReturn(TypeError):
    """The function broke its own return annotation."""


def needs_instance(found: Imported) -> bool:
    """Whether it was named as `Class.method`."""
    return inspect.isclass(found.owner) and inspect.isfunction(
        inspect.getattr_static(found.owner, found.name)
    )


def graph_of_function(found: Imported) -> Any:
    """Its input is the arguments by name, and its output is what the function returns."""
    fresh = _maker(found)
    sample = fresh()
    signature = inspect.signature(sample)
    hints = get_type_hints(inspect.unwrap(getattr(sample, "func", sample)), include_extras=True)
    arguments = _arguments_model(found.name, signature, hints)
    returns = TypeAdapter(hints.get("return", Any))

    async def step(sent: Any) -> Any:
        parsed = arguments.model_validate(sent)
        call = signature.bind_partial()
        for name, field in arguments.model_fields.items():
            call.arguments[str(field.alias)] = getattr(parsed, name)
        function = await asyncio.to_thread(fresh)
        result = await asyncio.to_thread(function, *call.args, **call.kwargs)
        if inspect.isawaitable(result):
            result = await result
        try:
            return returns.dump_python(returns.validate_python(result), mode="json")
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(["result", *map(str, first["loc"])])
            fault = f"{found.name} broke its return annotation. {where}: {first['msg']}."
            raise WrongReturn(fault) from None

    step.__name__ = found.name
    step.__annotations__ = {"sent": arguments}
    step.tools = _declared_tools(sample)  # type: ignore[attr-defined]  # for `tools_of` to find
    return entrypoint()(step)


def with_named_input(graph: Any) -> Any:
    """A run's input is an object. An `@entrypoint` that takes a text, say, gets its one field."""
    if graph.input_channels != START or len(graph.nodes) != 1 or hasattr(graph, "builder"):
        return graph
    ((title, node),) = graph.nodes.items()
    function: Any = getattr(node.bound, "func", None) or getattr(node.bound, "afunc", None)
    try:
        function = inspect.unwrap(function)
        first = next(iter(inspect.signature(function).parameters.values()))
        hints = get_type_hints(function, include_extras=True)
        taken = TypeAdapter(hints[first.name]).json_schema().get("type")
    except Exception:  # it has no annotation, or one that says nothing about JSON
        return graph
    if taken in (None, "object"):
        return graph
    arguments = _arguments_model(title, inspect.Signature([first]), hints)
    node = node.copy({"mapper": lambda sent: arguments.model_validate(sent).p0})  # type: ignore[attr-defined]
    channels = {**graph.channels, START: EphemeralValue(arguments)}
    return graph.copy({"nodes": {title: node}, "channels": channels})


def _maker(found: Imported) -> Callable[[], Any]:
    """Gives the callable for one run: a method comes on an instance that no other run has."""
    value = found.value
    if inspect.isclass(value):
        raise LoadError(f"{found.name} is a class. Name a method, like {found.name}.run.")
    if needs_instance(found):
        return lambda: getattr(_on_own_thread(_construct(found.owner)), found.name)
    if not inspect.isroutine(value) and not hasattr(value, "func"):
        value = value.__call__
    if inspect.ismethod(value) and not inspect.isclass(value.__self__):
        return lambda: value.__func__.__get__(_on_own_thread(_copy(value.__self__)))
    return lambda: value


def _construct(kind: type) -> Any:
    signature = inspect.signature(kind)
    given = {"thread_id": str(uuid4())} if "thread_id" in signature.parameters else {}
    try:
        signature.bind(**given)
    except TypeError as error:
        raise LoadError(
            f"{kind.__name__}() can't be made for each run: {error}. "
            "Give it defaults, or name a method of an instance, which is then copied."
        ) from error
    return kind(**given)


def _copy(instance: Any) -> Any:
    fields = getattr(instance, "__dict__", {}).values()
    try:
        return copy.deepcopy(instance, {id(v): v for v in fields if isinstance(v, _SHARED)})
    except Exception as error:
        kind = type(instance).__name__
        raise LoadError(
            f"Each run needs its own {kind}, and this one can't be copied: {error}. "
            f"Name the method on its class, like {kind}.method."
        ) from error


def _on_own_thread(instance: Any) -> Any:
    """oograph gives every instance of a class one default thread id, and so one memory."""
    for name in {"thread_id", "_thread_id"} & set(getattr(instance, "__dict__", ())):
        vars(instance)[name] = str(uuid4())
    return instance


def _declared_tools(method: Any) -> list[Any]:
    """An oograph agent makes tools of its methods only when asked."""
    return list(method.__self__.tools()) if hasattr(method, "__generation_spec__") else []


def _arguments_model(
    title: str, signature: inspect.Signature, hints: dict[str, Any]
) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for name, parameter in signature.parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if name not in hints:
            raise LoadError(f"Annotate the parameter {name!r} of {title}, to say what it takes.")
        kind = hints[name]
        if name == "messages" and "langchain_core.messages" in str(kind):
            kind = Annotated[kind, BeforeValidator(convert_to_messages)]
        default = ... if parameter.default is parameter.empty else parameter.default
        # By alias, since pydantic keeps names such as `schema` and `_x` for itself.
        fields[f"p{len(fields)}"] = (Annotated[kind, Field(alias=name)], default)
    return create_model(title, __config__=ConfigDict(extra="forbid"), **fields)
