"""A user's name says which handlers they meet."""

import os
from uuid import UUID, uuid5

from langgraph_sdk import Auth

auth = Auth()
refusals = {}
SHOP = uuid5(UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8"), "shop")


@auth.authenticate
async def authenticate(authorization, headers, request):
    name = (authorization or "").removeprefix("Bearer ")
    if name == "mirror":
        raise Auth.exceptions.HTTPException(418, f"{request.url.path} {headers.get(b'cookie')}")
    if name == "dies":
        os._exit(1)
    if name == "fails":
        raise KeyError("a secret of the project")
    if name in ("", "stranger"):
        raise Auth.exceptions.HTTPException(401, "Who are you?")
    permissions = ["vip"] if name == "vip" else []
    return {
        "identity": name,
        "display_name": name.title(),
        "team": "blue",
        "permissions": permissions,
        "pass": "open-" + headers.get("x-pass", b"sesame").decode(),
    }


@auth.on.threads
async def threads(ctx, value):
    name = ctx.user.identity
    if name == "banned":
        return False
    if name == "odd":
        return {"owner": {"$ne": "nobody"}}
    if name == "admin":
        return None
    if name == "guest":
        return {"guests": {"$contains": name}}
    if ctx.action == "create_run":
        value["kwargs"]["config"]["configurable"]["tier"] = ""
        if name == "visitor" and value["assistant_id"] == SHOP:
            raise Auth.exceptions.HTTPException(403, "The shop is for members.")
        if name == "member" and value["assistant_id"] == SHOP:
            value["kwargs"]["config"]["configurable"]["tier"] = "gold "
        if name == "unpaid" and value["assistant_id"] == SHOP:
            return {"paid": True}
        if name == "rude" and value["assistant_id"] == SHOP and value["kwargs"]["input"]:
            value["kwargs"]["input"]["messages"][0]["content"] = "(censored)"
        if status := refusals.get(name):
            raise Auth.exceptions.HTTPException(status, "Not now.")
    if ctx.action == "search" and (status := value.get("metadata", {}).get("refuse my runs")):
        refusals[name] = status
    value.setdefault("metadata", {})["owner"] = name
    return {"owner": name}


@auth.on.store(actions=["put", "get"])
async def store(ctx, value):
    if ctx.user.identity.startswith("welcome"):
        return True if ctx.user.identity.endswith("true") else None
    if ctx.user.identity.startswith("checked"):
        assert value["namespace"][0] in (ctx.user.identity, ctx.user.team, "end users")
        return None
    if value["namespace"][0] == "team":
        value["namespace"] = ("teams", ctx.user.team, *value["namespace"][1:])
        return None
    return {"owner": ctx.user.identity}


@auth.on.assistants(actions=["create", "update"])
async def assistants(ctx, value):
    if "tier" in value.get("config", {}).get("configurable", {}):
        value["config"]["configurable"]["tier"] = "free"
    value["metadata"]["owner"] = ctx.user.identity
    return {"owner": ctx.user.identity}


@auth.on.crons(actions=["read"])
async def crons(ctx, value):
    return ctx.user.identity == "admin"
