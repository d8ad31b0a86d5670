"""A step in a web browser, whose elements are known by their references in a snapshot."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from gate.core.messages import Message
from gate.kinds.http import host_or_nothing, link_cautions
from gate.kinds.kind import Caution, Kind, MayWrite, Offer, literal, words

MAX_ELEMENTS = 50
_LOOKS = re.compile(r"(.*_)?(snapshot|screenshot|console_messages|network_requests|wait_for|find)")
_NARROW = re.compile(r"(.*_)?(click|hover|type|fill_form|select_option)")
_PAGE = re.compile(r"^- Page URL: (\S+)", re.MULTILINE)
_REFERENCE = re.compile(r"(f\d+)?e\d+")
_NAMES_ELEMENT = re.compile("(start|end)?(target|ref)", re.IGNORECASE)
_ELEMENT = re.compile(
    r"""\s*- '?(?P<role>\w+)(?: "(?P<label>(?:[^"\\]|\\.)*+)")?"""
    r"""(?P<marks>(?: \[[^]]*+\])++)'?(?:: (?P<text>.*)|:)?"""
)
_BOX = re.compile(r"\[box=(-?\d{1,6}),(-?\d{1,6}),(\d{1,6}),(\d{1,6})\]")
_FILLER = words("the a an to of for on in and my your button link field input box textbox icon tab")
_GRAVE = words(
    "delete remove erase destroy deactivate terminate revoke unsubscribe pay buy purchase order "
    "checkout transfer send publish confirm"
)


class Browser(Kind):
    name = "browser"
    title = "In the browser"
    usual = ("url", "element", "target", "ref", "key")
    reading = "It only looks at the page."

    @property
    def action(self) -> str:
        return self.call.name.rpartition("browser_")[2].replace("_", " ")

    @property
    def targets(self) -> list[tuple[str, str]]:
        """Each element's reference, with the model's words for it."""
        fields = self.args.get("fields")
        holders = [self.args, *(fields if isinstance(fields, list) else ())]
        return [
            (each[key], str(each.get(said) or each.get("name") or ""))
            for each in holders
            for said, keys in (
                ("element", ("target", "ref")),
                ("startElement", ("startTarget", "startRef")),
                ("endElement", ("endTarget", "endRef")),
            )
            for key in keys
            if isinstance(each, dict) and isinstance(each.get(key), str)
        ]

    @property
    def shown(self) -> set[str]:
        return set()

    @property
    def authored(self) -> dict[str, Any]:
        def own(holder: Any) -> Any:
            if not isinstance(holder, dict):
                return holder
            pairs = holder.items()
            return {
                k: v for k, v in pairs if not (_NAMES_ELEMENT.fullmatch(k) and _is_reference(v))
            }

        fields = self.args.get("fields")
        return own(self.args) | (
            {"fields": list(map(own, fields))} if isinstance(fields, list) else {}
        )

    def fits(self) -> bool:
        return "browser_" in self.call.name

    def check_reads(self) -> None:
        if not _LOOKS.fullmatch(self.call.name):
            raise MayWrite
        if self.args.get("filename") or self.args.get("path"):
            raise MayWrite("it saves a file")

    def look(self, messages: Sequence[Message]) -> dict[str, Any]:
        """Only the browser's own tools are believed: any other's output could pose as a page."""
        family = "".join(self.call.name.rpartition("browser_")[:2])
        page, snapshot = "", ""
        for message in reversed(messages):
            if message.role != "tool" or not (message.name or "").startswith(family):
                continue
            address = found[1] if (found := _PAGE.search(message.text)) else ""
            page = page or address
            if address and address != page:
                break  # Any earlier snapshot is of another page.
            if "[ref=" in message.text:
                snapshot = message.text
                break
        elements = [_element(snapshot, *target) for target in self.targets[:MAX_ELEMENTS]]
        return {"page": page[:2000], "elements": elements}

    def cautions(self, seen: dict[str, Any]) -> Iterator[Caution]:
        if isinstance(link := self.args.get("url"), str):
            yield from link_cautions(link)
        if len(self.targets) > MAX_ELEMENTS:
            yield Caution("There are too many elements to look up.", "Read the arguments.")
        for each in seen.get("elements", ()):
            own, said = _words(each["label"]), _words(each["said"])
            real = f"{each['role']} “{each['label']}”"
            if not each["role"]:
                yield Caution("The last snapshot does not show this element.", each["ref"])
            elif own and said and (not own & said or (own & _GRAVE) - said):
                detail = f"It says “{each['said']}”, but the page has the {real}."
                yield Caution("The model describes another element.", detail)
            elif own & _GRAVE and each["role"] in ("button", "link", "menuitem"):
                yield Caution("This may be hard to undo.", f"It is the {real}.")

    def offers(self) -> Iterator[Offer]:
        """Not the same call again: on another page, the same reference is another element."""
        if host := host_or_nothing(self.text if self.argument == "url" else ""):
            yield Offer(f"opening pages on {host}", f"args.url.host() == {literal(host)}")
        elif self.call.site and _NARROW.fullmatch(self.call.name):
            site = self.call.site
            yield Offer(
                f"any “{self.action}” on {site} with no warning", f"site == {literal(site)}"
            )


def _element(snapshot: str, reference: str, said: str) -> dict[str, Any]:
    element = {"ref": reference[:200], "said": said[:200], "role": "", "label": "", "box": None}
    mark = f"[ref={reference}]"
    lines = snapshot.split("\n") if _is_reference(reference) else []
    for line in (line for line in lines if mark in line):
        # A page can put the mark in its own text, but not among an element's marks.
        if (found := _ELEMENT.fullmatch(line)) and mark in found["marks"]:
            label = re.sub(r"\\(.)", r"\1", found["label"] or found["text"] or "")
            box = _BOX.search(found["marks"])
            place = list(map(int, box.groups())) if box else None
            return element | {"role": found["role"], "label": label[:200], "box": place}
    return element


def _is_reference(value: Any) -> bool:
    return isinstance(value, str) and _REFERENCE.fullmatch(value) is not None


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower())) - _FILLER
