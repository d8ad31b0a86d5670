"""The body of a System One request, refused here if the host would refuse it."""

from __future__ import annotations

import base64
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from langchain_core.decisions import Question
from langchain_core.messages import AIMessage, BaseMessage, ChatMessage, ToolMessage
from pydantic import BaseModel, TypeAdapter, ValidationError

from gate.core import media
from gate.drex.errors import ImageError, InvalidRequest
from gate.drex.hosts import Backend
from gate.drex.images import INLINE_BYTES, MAX_IMAGES, fit_images

MAX_BODY_BYTES = 4_194_304
MAX_OPTIONS = 255
_ROLES = {"human": "user", "ai": "assistant"}
_QUESTIONS: TypeAdapter[dict[str, Question]] = TypeAdapter(dict[str, Question])
_IMAGE_START = re.compile(r"(?i:data:image/(?!svg))|iVBORw0KGgo|/9j/|R0lGOD|UklGR.{7}V0VC")

ImageInput = bytes | str | os.PathLike[str] | Mapping[str, Any]


def typed_questions(questions: object) -> dict[str, Question]:
    if not questions:
        raise InvalidRequest("Give at least one question, to the classifier or to the call.")
    try:
        return _QUESTIONS.validate_python(questions)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        where = ".".join(map(str, first["loc"]))
        raise InvalidRequest(f"Question {where!r} is not valid: {first['msg']}.") from None


def image_source(image: ImageInput) -> str:
    """The data URL or base64 of an image in any form. Only a path object is read from disk."""
    if isinstance(image, os.PathLike):
        try:
            with Path(image).open("rb") as file:
                image = file.read(media.MAX_IMAGE_BYTES + 1)
        except OSError as error:
            raise ImageError(f"Can't read the image {str(image)!r}: {error.strerror}.") from None
    if isinstance(image, bytes):
        return base64.b64encode(image).decode()
    if isinstance(image, str):
        if re.fullmatch(r"[^:]{1,1024}\.\w{3,4}", image):
            raise ImageError("A string is never read as a file. Pass a pathlib.Path.")
        return image
    if inline := media.inline_image(image):
        return inline
    raise ImageError(
        "An image must be inline: bytes, a Path, base64, a data URL, or a block that holds one. "
        "Remote URLs and file ids are never fetched."
    )


def _uploaded(image: ImageInput) -> dict[str, str] | None:
    """A file that is already in a Nace workspace."""
    if not (isinstance(image, Mapping) and image.get("type") == "workspace_file"):
        return None
    fields = {key: image.get(key) for key in ("type", "workspace_id", "file_id")}
    if not all(isinstance(value, str) and value for value in fields.values()):
        raise ImageError("An uploaded file needs its `workspace_id` and `file_id`.")
    return {key: str(value) for key, value in fields.items()}


class _Lifter:
    """Turns state into plain JSON, leaving "Image N" where each image was."""

    def __init__(self, images: Sequence[ImageInput]) -> None:
        self.sources = [_uploaded(image) or image_source(image) for image in images]

    def _name(self, source: str) -> str:
        if source not in self.sources:
            self.sources.append(source)
        if len(self.sources) > MAX_IMAGES:
            raise ImageError(f"A request takes at most {MAX_IMAGES} images.")
        return f"Image {self.sources.index(source) + 1}"

    def _in_text(self, match: re.Match[str]) -> str:
        if _IMAGE_START.match(match[0]):
            return self._name(match[0])
        return media.placeholder(match)

    def _message(self, message: BaseMessage) -> dict[str, Any]:
        role = message.role if isinstance(message, ChatMessage) else message.type
        content = self.lift(message.content)
        if isinstance(content, list):
            parts = [
                part["text"] if isinstance(part, dict) and part.get("type") == "text" else part
                for part in content
            ]
            content = "\n".join(parts) if all(isinstance(p, str) for p in parts) else parts
        plain = {"role": _ROLES.get(role, role), "content": content}
        if message.name:
            plain["name"] = message.name
        if isinstance(message, ToolMessage):
            plain["tool_call_id"] = message.tool_call_id
        if isinstance(message, AIMessage) and message.tool_calls:
            plain["tool_calls"] = [
                {"id": call["id"], "name": call["name"], "args": self.lift(call["args"])}
                for call in message.tool_calls
            ]
        return plain

    def _key(self, key: Any) -> Any:
        if isinstance(key, str) and media.MEDIA_TEXT.search(key):
            raise InvalidRequest("A key of the state holds a base64 file. Make it a value.")
        return key

    def lift(self, value: Any) -> Any:
        if isinstance(value, str):
            return media.MEDIA_TEXT.sub(self._in_text, value)
        if isinstance(value, Mapping):
            kind = media.media_kind(value)
            if kind == "file":
                raise InvalidRequest("Drex reads text and images, not audio, video or files.")
            if kind:
                return self._name(image_source(value))
            return {self._key(key): self.lift(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.lift(item) for item in value]
        if isinstance(value, BaseMessage):
            return self._message(value)
        if isinstance(value, BaseModel):
            return self.lift(value.model_dump(mode="json"))
        return value


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _question(name: str, question: Question, lifter: _Lifter) -> dict[str, Any]:
    if question.type == "box":
        raise InvalidRequest(f"Question {name!r}: Drex answers noul, choice and score, not box.")
    wire = {"type": question.type, "instructions": _text(lifter.lift(question.instructions))}
    criteria: Any = question.criteria
    if isinstance(criteria, BaseModel):
        criteria = criteria.model_dump(exclude_none=True)
    if not criteria:
        return wire
    if len(criteria) > MAX_OPTIONS:
        raise InvalidRequest(f"Question {name!r} has more than {MAX_OPTIONS} options.")
    if isinstance(criteria, list):
        return {**wire, "criteria": [_text(lifter.lift(level)) for level in criteria]}
    described = {k: v if v is None else _text(lifter.lift(v)) for k, v in criteria.items()}
    return {**wire, "criteria": described}


def _encode(body: Mapping[str, Any]) -> bytes:
    text = json.dumps(body, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return text.encode(errors="replace")  # a lone surrogate has no UTF-8


class RequestBody:
    """Built in two steps, because only the second, with images, is worth a thread."""

    def __init__(
        self,
        model: str,
        backend: Backend,
        state: Any,
        questions: Mapping[str, Question],
        images: Sequence[ImageInput],
    ) -> None:
        most = 16 if backend == "openrouter" else 512
        if len(questions) > most:
            raise InvalidRequest(f"This host takes {most} questions at once, not {len(questions)}.")
        if not isinstance(images, list | tuple):
            raise ImageError("`images` must be a list.")
        lifter = _Lifter(images)
        try:
            self._fields = {
                "model": model,
                "state": lifter.lift(state),
                "questions": {name: _question(name, q, lifter) for name, q in questions.items()},
            }
            self._text_only = self._checked(_encode(self._fields))
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidRequest(f"The state is not JSON: {error}.") from None
        self._backend = backend
        self.images = lifter.sources
        if len(self.images) > MAX_IMAGES:
            raise ImageError(f"A request takes at most {MAX_IMAGES} images.")
        if backend == "openrouter" and any(isinstance(each, dict) for each in self.images):
            raise ImageError("OpenRouter can't read a file that was uploaded to Nace.")
        if backend == "openrouter" and len(self.images) > 4:
            raise ImageError("OpenRouter takes at most 4 images in a request.")

    @staticmethod
    def _checked(content: bytes) -> bytes:
        if len(content) > MAX_BODY_BYTES:
            raise InvalidRequest(
                f"The request is {len(content):,} bytes; Drex takes {MAX_BODY_BYTES:,}."
            )
        return content

    def encode(self) -> bytes:
        if not self.images:
            return self._text_only
        room = MAX_BODY_BYTES - len(self._text_only) - 1024
        inline = [each for each in self.images if isinstance(each, str)]
        urls, reasons = fit_images(inline, min(room, INLINE_BYTES))
        if reasons:
            raise ImageError(reasons[0])
        if self._backend != "openrouter":
            fitted = iter(urls)
            images = [next(fitted) if isinstance(each, str) else each for each in self.images]
            return self._checked(_encode({**self._fields, "images": images}))
        parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        state = [{"type": "text", "text": _text(self._fields["state"])}, *parts]
        return self._checked(_encode({**self._fields, "state": state}))
