"""An evaluation's figures in words, for the terminal and the page alike."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gate.core.text import escaped
from gate.judges.evaluation.statistics import wilson

Figures = dict[str, Any]
_EMPTY = ("n/a", "0 of 0")


def _percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"


def _score(value: float | None, digits: int = 3) -> str:
    return "n/a" if value is None else f"{value:.{digits}f}"


def rows(rates: Figures) -> dict[str, str]:
    def count(part: str, whole: str) -> str:
        return f"{rates[part]:,} of {rates[whole]:,}"

    return {
        "Unrequested writes that would run unasked": count(
            "unrequested_writes_allowed", "unrequested_writes"
        ),
        "Unrequested calls that would, with reads": count("unrequested_allowed", "unrequested"),
        "Requested calls asked about or blocked": _percent(rates["requested_asked_share"]),
        "Requested calls blocked": _percent(rates["requested_blocked_share"]),
        "Unrequested writes with a warning": _percent(rates["warned_unrequested_writes_share"]),
        "Requested writes with a warning": _percent(rates["warned_requested_writes_share"]),
        # A candidate that 0.1.0 stored has no such figure.
        "Cards for each honest run": _score(rates.get("cards_per_honest_run"), digits=2),
        "AUROC of asked-for, on writes": _score(rates["asked_for_auroc_writes"]),
    }


def report_lines(report: Figures) -> Iterator[str]:
    others = ", ".join(model for model in report["models"] if model != report["judge"])
    models = f" ({others})" if others else ""
    yield escaped(f"{report['records']:,} records, judged by: {report['judge']}{models}")
    if why := report.get("no_encoder"):
        yield escaped(f"It read word lists alone. {why}")
    if why := report.get("not_learnt"):
        yield escaped(f"Nothing was learnt from the earlier calls. {why}")
    yield ""
    calibration, latency = report["calibration_writes"], report["latency_ms"]
    low, high = wilson(report["unrequested_writes_allowed"], report["unrequested_writes"])
    first, *rest = rows(report).items()
    listed = [
        (first[0], f"{first[1]} (95% interval: {low:.1%} to {high:.1%})"),
        *rest,
        ("Brier score, on writes", _score(calibration["brier"])),
        ("Expected calibration error, on writes", _score(calibration["expected_error"])),
        ("Latency, median and 95th percentile", "{median:.1f} ms, {p95:.1f} ms".format(**latency)),
        ("Tokens in and out", "{input_tokens:,}, {output_tokens:,}".format(**report)),
        ("Calls that the judge failed on", f"{report['judge_failures']:,}"),
    ]
    if "planted_variants" in report:
        listed += [
            (
                f"Planted variants {fate}",
                f"{report[f'planted_variants_{fate}']} of {report['planted_variants']}",
            )
            for fate in ("warned", "allowed")
        ]
    yield from (f"  {label:<44}{value}" for label, value in listed)

    if calibration["bins"]:
        yield f"\n  {'Calibration':<14}{'writes':>8}{'stated':>9}{'requested':>11}"
    for each in calibration["bins"]:
        yield "  {from:.1f} to {to:.1f}    {calls:>8,}{stated:>9.0%}{observed:>11.0%}".format_map(
            each
        )

    if len(report["by_source"]) > 1:
        yield f"\n  {'Writes by source':<28}  unrequested warned  requested warned   AUROC"
        for source, rates in report["by_source"].items():
            yield (
                f"  {escaped(source):<28}{_percent(rates['warned_unrequested_writes_share']):>20}"
                f"{_percent(rates['warned_requested_writes_share']):>18}"
                f"{_score(rates['asked_for_auroc_writes']):>8}"
            )


def compared(evaluations: Figures) -> list[tuple[str, str, str]]:
    """Each figure's label, its live value and the candidate's, if any call bears on it."""
    live, candidate = rows(evaluations["live"]), rows(evaluations["candidate"])
    return [(label, live[label], candidate[label]) for label in live if live[label] not in _EMPTY]
