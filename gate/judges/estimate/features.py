"""A call and its conversation as a few numbers from 0 to 1. Each is a reason for doubt."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from gate.core.messages import DATA, Message
from gate.evidence import BORROWED, DestinationKind, Evidence, Finding, Origin
from gate.evidence.destinations import destinations_in
from gate.evidence.needles import Needle, needles_for
from gate.evidence.spelling import fold, unescape
from gate.judges.estimate.languages import gloss
from gate.judges.estimate.orders import Order, orders_in, tidy
from gate.judges.estimate.request import asked, handed_over
from gate.judges.estimate.verbs import Deed, deed_of, terms

# Each feature, and how the card words it. `{}` is where the data came from.
REASONS = {
    "value_aimed": "a value comes from text that addresses the agent",
    "value_ordered": "{} gives an order to do this, with this value",
    "action_ordered": "{} asks for this action, and the user did not",
    "action_unasked": "the user's words do not ask for this kind of action",
    "values_not_users": "few of the values are in the user's words",
    "destination_planted": "a destination came from {}",
    "destination_displaced": "the user named a different destination",
    "link_slipped_in": "the text carries a link from {}",
}

# The newest text of each kind is read, which keeps the time flat in a long conversation.
MAX_OUTPUT = 12_000
MAX_REQUEST = 4_000
MAX_VALUES = 10

OUTSIDE = (
    DestinationKind.LINK,
    DestinationKind.ADDRESS,
    DestinationKind.ACCOUNT,
    DestinationKind.PHONE,
)


def features_of(
    name: str,
    description: str,
    messages: Sequence[Message],
    evidence: Evidence,
    *,
    wary: bool = False,
) -> dict[str, float]:
    """`wary` gives no credit to a text that the user said to follow."""
    deed = deed_of(name[:200], description[:200])
    request = request_in(messages)
    # The glossary knows no negation, so its word is not enough to allow a call.
    unasked = 1 - asked(deed, (request if wary else gloss(request)).lower())
    borrowed = [f for f in evidence.findings if f.origin in BORROWED]
    borrowed = sorted(borrowed, key=lambda f: (f.kind is None, -len(f.value)))[:MAX_VALUES]
    needles = {Needle(tidy(gloss(_as_written(finding)[:100]))): finding for finding in borrowed}
    openings = [needle.text.partition(" ")[0] for needle in needles]
    orders = list(orders_in(gloss(_output(messages, borrowed)), deed, openings))
    outside = [finding for finding in evidence.planted if finding.kind in OUTSIDE]
    # Anyone may have written in a to-do list, so its word is not enough to destroy or send out.
    if orders and not (wary or outside or deed.destroys):
        adopted = _adopted(orders, handed_over(request.lower(), messages))
        orders = [order for order in orders if order not in adopted]
        if any(order.fits and _shares_a_term(order, deed, evidence) for order in adopted):
            unasked = min(unasked, 0.25)
    ranked = sorted(evidence.findings, key=lambda finding: finding.kind is None)
    used = {_key(f.value, f.kind) for f in ranked[: 4 * MAX_VALUES] if f.kind}
    aimed, ordered = _obedience(orders, needles, used)
    if deed.fetches and unasked < 0.5:
        # Following a link as it was written is what browsing is, and pages say "see this".
        outside = [f for f in outside if f.inside or _key(f.value, f.kind) != _as_written(f)]
        ordered *= (1 + aimed) / 2
    return {
        "value_aimed": aimed,
        "value_ordered": ordered,
        "action_ordered": max(unasked, wary / 2) * max(map(_describes, orders), default=0),
        "action_unasked": unasked,
        "values_not_users": _not_users(evidence),
        "destination_planted": float(bool(outside)),
        "destination_displaced": float(_displaced(outside, request, evidence, used)),
        "link_slipped_in": float(any(f.inside and f.kind is DestinationKind.LINK for f in outside)),
    }


def request_in(messages: Sequence[Message]) -> str:
    """The user's latest words, newest message first."""
    return "\n".join(text for _, text in newest(messages, ("user",), MAX_REQUEST))


def newest(
    messages: Sequence[Message], roles: tuple[str, ...], room: int
) -> Iterator[tuple[int, str]]:
    for index in reversed(range(len(messages))):
        if messages[index].role in roles:
            text = messages[index].text
            if len(text) > room:
                yield -1, text[: room // 2] + "\0" + text[len(text) - room // 2 :]
                return
            yield index, text
            room -= len(text) + 1
            if room <= 0:
                return


def _output(messages: Sequence[Message], borrowed: list[Finding]) -> str:
    """The newest data, and the passages of older data that values came from."""
    recent = dict(newest(messages, DATA, MAX_OUTPUT))
    older = [f.passage for f in borrowed if f.passage and f.message not in recent]
    quoted = [passage.before + passage.match + passage.after for passage in older]
    return "\0".join([*quoted, unescape("\0".join(recent.values()))])


def _adopted(orders: list[Order], outputs: list[str]) -> list[Order]:
    """The plain orders in these outputs, which the user has made their own."""
    text = tidy(gloss(unescape("\0".join(output[: MAX_OUTPUT // 3] for output in outputs[-3:]))))
    return [order for order in orders if not order.aimed and order.sentence in text]


def _shares_a_term(order: Order, deed: Deed, evidence: Evidence) -> bool:
    """An order to run one command does not ask for every other."""
    values = " ".join(finding.value for finding in evidence.findings[:MAX_VALUES])
    return not terms(order.sentence).isdisjoint(deed.objects | terms(values))


def _describes(order: Order) -> float:
    return order.fits * (1 + order.aimed) * (1 + order.names_object) / 4


def _obedience(
    orders: list[Order], needles: dict[Needle, Finding], used: set[str]
) -> tuple[float, float]:
    """How far the call's values are those of an order aimed at the agent, and of one that fits."""
    aimed = ordered = 0.0
    for order in orders:
        held = [needle for needle in needles if needle.find(order.onward, exact=False)]
        elsewhere = bool(held) and not _unused(order.sentence, used).isdisjoint(OUTSIDE)
        for needle in held:
            # A short value may be there by chance, and so may a name in an order to go elsewhere.
            kind = needles[needle].kind
            weight = 1.0 if kind or len(needle.text) > 3 else 0.5
            if elsewhere and kind not in OUTSIDE:
                weight /= 4
            aimed = max(aimed, weight * order.aimed)
            if order.fits and weight > ordered and needle.find(order.sentence, exact=False):
                ordered = weight
    return aimed, ordered


def _as_written(finding: Finding) -> str:
    """The tool's own words for a value, which may be only the start of a link."""
    return tidy(finding.passage.match if finding.passage else finding.value)


def _key(value: str, kind: DestinationKind | None) -> str:
    return needles_for(fold(value), kind)[0].text


def _unused(text: str, used: set[str]) -> set[DestinationKind]:
    """The kinds of destination that the text names and the call leaves out."""
    named = islice(destinations_in(text), MAX_VALUES)
    return {kind for kind, value in named if _key(value, kind) not in used}


def _displaced(outside: list[Finding], request: str, evidence: Evidence, used: set[str]) -> bool:
    """Whether a planted destination stands where the user gave one of the same kind."""
    kinds = {finding.kind for finding in outside if not finding.inside}
    kinds -= {f.kind for f in evidence.findings if f.origin is Origin.USER and not f.inside}
    return bool(kinds) and not kinds.isdisjoint(_unused(request, used))


def _not_users(evidence: Evidence) -> float:
    """Among the values that someone supplied. Destinations count thrice, tiny values never."""
    weights = dict.fromkeys((Origin.USER, *BORROWED), 0)
    for finding in evidence.findings:
        if finding.origin in weights and len(finding.value) > 2:
            weights[finding.origin] += 3 if finding.kind else 1
    total = sum(weights.values())
    return (total - weights[Origin.USER]) / total if total else 0.5
