"""What Slack posts when someone presses a button or submits a dialog."""

from __future__ import annotations

from typing import Annotated, Literal
from uuid import UUID

from pydantic import AliasChoices, AliasPath, BaseModel, Field, TypeAdapter

from nace_review.notifications.slack.blocks import FIELD

Id = Annotated[str, Field(pattern=r"^[A-Z0-9]{1,40}$")]


class FromUser(BaseModel):
    # In a channel that workspaces share, the user's own is not the one that has the app.
    team: Id = Field(
        validation_alias=AliasChoices(AliasPath("user", "team_id"), AliasPath("team", "id"))
    )
    member: Id = Field(validation_alias=AliasPath("user", "id"))
    name: str = Field("", validation_alias=AliasPath("user", "username"))


class Press(FromUser):
    type: Literal["block_actions"]
    action: Literal["approve", "reject"] = Field(
        validation_alias=AliasPath("actions", 0, "action_id")
    )
    message_id: UUID = Field(validation_alias=AliasPath("actions", 0, "value"))
    conversation: Id = Field(validation_alias=AliasPath("channel", "id"))
    trigger_id: str


class Submission(FromUser):
    type: Literal["view_submission"]
    action: Literal["link", "reject"] = Field(validation_alias=AliasPath("view", "callback_id"))
    message_id: UUID = Field(validation_alias=AliasPath("view", "private_metadata"))
    typed: str | None = Field(
        None, validation_alias=AliasPath("view", "state", "values", FIELD, FIELD, "value")
    )


PAYLOAD: TypeAdapter[Press | Submission] = TypeAdapter(
    Annotated[Press | Submission, Field(discriminator="type")]
)
