"""A user's name says which handlers they meet."""

import os

from langgraph_sdk import Auth

auth = Auth()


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
    value.setdefault("metadata", {})["owner"] = name
    return {"owner": name}


@auth.on.store(actions=["put", "get"])
async def store(ctx, value):
    if value["namespace"][0] == "team":
        value["namespace"] = ("teams", ctx.user.team, *value["namespace"][1:])
        return None
    return {"owner": ctx.user.identity}
