"""The form that starts a run: a message with images, fields from the input schema, or both."""

from __future__ import annotations

from base64 import b64encode
from typing import Any

from django import forms
from django.http import HttpRequest

from gate.core.media import MAX_IMAGE_BYTES, MAX_IMAGE_PIXELS
from nace_review.agents.inputs import takes_messages
from nace_review.agents.models import Agent
from nace_review.errors import Invalid
from nace_review.inbox.schema_fields import parse_json
from nace_review.inbox.schema_form import SchemaForm
from nace_review.runs import images

MAX_IMAGES = 10


class SeveralFiles(forms.FileInput):
    allow_multiple_selected = True


class ImagesField(forms.FileField):
    """Gives data URLs, each of the type that its bytes really have."""

    widget = SeveralFiles(attrs={"accept": "image/png,image/jpeg,image/webp,image/gif,image/bmp"})

    def clean(self, data: Any, initial: Any = None) -> list[str]:
        if len(data or ()) > MAX_IMAGES:
            raise forms.ValidationError(f"Attach at most {MAX_IMAGES} images.")
        return [self._data_url(upload) for upload in data or ()]

    def _data_url(self, upload: Any) -> str:
        data = upload.read()
        if not (kind := images.content_type(data)):
            raise forms.ValidationError(
                f"{upload.name} is not a PNG, JPEG, WebP, GIF or BMP of at most "
                f"{MAX_IMAGE_BYTES // 2**20} MB and {MAX_IMAGE_PIXELS // 10**6} megapixels."
            )
        return f"data:{kind};base64,{b64encode(data).decode()}"


class MessageForm(forms.Form):
    message = forms.CharField(required=False, widget=forms.Textarea({"rows": 4}))
    images = ImagesField(required=False)

    def clean(self) -> dict[str, Any]:
        if not self.errors and not any(self.cleaned_data.values()):
            self.add_error("message", "Write a message, or attach an image.")
        return self.cleaned_data

    @property
    def value(self) -> dict[str, Any]:
        text = self.cleaned_data["message"].replace("\r\n", "\n")
        urls = self.cleaned_data["images"]
        blocks = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        words = [{"type": "text", "text": text}] if text else []
        return {"messages": [{"role": "user", "content": words + blocks if blocks else text}]}


class ContextForm(forms.Form):
    context = forms.CharField(
        label="Runtime context",
        required=False,
        help_text="A JSON object, for a graph that reads its runtime context.",
        widget=forms.Textarea({"rows": 3, "class": "mono", "spellcheck": "false"}),
    )

    def clean_context(self) -> Any:
        text = self.cleaned_data["context"]
        value = parse_json(text) if text else None
        if not isinstance(value, dict | None):
            raise forms.ValidationError("Write a JSON object, or nothing.")
        return value


class StartForm:
    def __init__(self, agent: Agent, request: HttpRequest | None = None, raw: bool = False) -> None:
        """Bound, if it is given a request."""
        data, files = (request.POST, request.FILES) if request else (None, None)
        schema = agent.input_schema or {}
        chat = takes_messages(agent) and not raw
        if chat:  # The rest of a chat agent's state is its own business, unless it is required.
            needed = [name for name in schema.get("required", ()) if name != "messages"]
            members = {name: schema["properties"].get(name, {}) for name in needed}
            schema = schema | {"properties": members, "required": needed}
        self.message = MessageForm(data, files, label_suffix="") if chat else None
        takes_fields = raw or schema.get("properties") != {}
        self.fields = (
            SchemaForm(schema, data=data, raw=raw, label="Input") if takes_fields else None
        )
        self.context = ContextForm(data, label_suffix="")

    def is_valid(self) -> bool:
        checked = [form.is_valid() for form in (self.message, self.fields, self.context) if form]
        return all(checked)

    @property
    def value(self) -> Any:
        fields = self.fields.value if self.fields else {}
        return fields | self.message.value if self.message else fields

    def add_problems(self, invalid: Invalid) -> None:
        if self.fields and all(path.startswith("input") for path in invalid.fields):
            self.fields.add_problems(invalid)
        else:
            self.context.add_error(None, str(invalid))
