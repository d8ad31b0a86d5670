"""What a classifier knows, and what it says of a text."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace


@dataclass(frozen=True, slots=True)
class Intent:
    name: str
    description: str = ""
    examples: tuple[str, ...] = ()
    route: str | None = None

    def __post_init__(self) -> None:
        if not self.name.strip():
            raise ValueError("An intent needs a name.")
        if isinstance(self.examples, str):
            raise ValueError(f"Give the examples of {self.name} as a list of texts.")
        object.__setattr__(self, "examples", tuple(self.examples))

    @property
    def meaning(self) -> str:
        return self.description or re.sub(r"[-_.]+", " ", self.name)


@dataclass(frozen=True, slots=True)
class Catalogue:
    intents: tuple[Intent, ...]
    out_of_scope: tuple[str, ...] = ()  # examples of what none of them covers

    def __post_init__(self) -> None:
        object.__setattr__(self, "intents", tuple(self.intents))
        object.__setattr__(self, "out_of_scope", tuple(self.out_of_scope))
        if not self.intents:
            raise ValueError("A catalogue needs at least one intent.")
        name, count = Counter(self.names).most_common(1)[0]
        if count > 1:
            raise ValueError(f"Two intents are named {name}.")

    @property
    def names(self) -> list[str]:
        return [intent.name for intent in self.intents]

    def examples(self) -> list[tuple[str, str | None]]:
        """Each text with its intent, which is None if it is out of scope."""
        labelled = [(text, each.name) for each in self.intents for text in each.examples]
        return [*labelled, *((text, None) for text in self.out_of_scope)]

    def with_examples(self, examples: Iterable[tuple[str, str | None]]) -> Catalogue:
        """In place of those that it has. A text that comes twice keeps its later intent."""
        texts: dict[str | None, list[str]] = {name: [] for name in (*self.names, None)}
        for text, name in dict(examples).items():
            texts[name].append(text)
        intents = (replace(each, examples=tuple(texts[each.name])) for each in self.intents)
        return Catalogue(tuple(intents), tuple(texts[None]))


@dataclass(frozen=True, slots=True)
class Clause:
    """`span` is `text[start:end]`. `intent` is None if the clause is out of scope."""

    span: str
    start: int
    end: int
    intent: str | None = None
    score: float = 0.0
    route: str | None = None
    sure: bool = True
    likely: dict[str, float] = field(default_factory=dict)  # the best few intents, best first


@dataclass(frozen=True, slots=True)
class Classification:
    text: str
    clauses: tuple[Clause, ...]

    @property
    def matches(self) -> list[Clause]:
        return [clause for clause in self.clauses if clause.intent]

    @property
    def intents(self) -> list[str]:
        """Each once, in the order of the text. None at all, if it is out of scope."""
        return list(dict.fromkeys(clause.intent for clause in self.clauses if clause.intent))

    @property
    def sure(self) -> bool:
        return all(clause.sure for clause in self.clauses)
