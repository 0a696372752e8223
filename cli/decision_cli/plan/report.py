"""A plan as text for a terminal, or as Markdown for a pull request."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from decision_cli.plan.findings import Finding, Level, Topic, counted, in_words, quoted
from decision_lab.grouping import grouped
from decision_lab.text import printable

#: The findings of these topics can be what the author means to do.
ACCEPTABLE = (Topic.DATA, Topic.CALLERS, Topic.QUALITY)
#: GitHub refuses a comment of over 65,536 characters. This leaves room for a workflow's own.
_MOST_BYTES = 60_000
_HEADINGS = {
    Topic.DEPLOY: "Stacks",
    Topic.DATA: "Destroyed or replaced",
    Topic.CALLERS: "Callers",
    Topic.QUALITY: "Quality",
    Topic.MODELS: "Models and fleets",
    Topic.RIGHTS: "Rights that grow",
    Topic.COST: "Monthly cost",
    Topic.REST: "In all",
}
_ABSENT = {
    Topic.DATA: "loss of data",
    Topic.CALLERS: "break for callers of endpoints",
    Topic.MODELS: "new fleet",
    Topic.RIGHTS: "new right",
}


def in_order(findings: Sequence[Finding]) -> list[Finding]:
    """Topics with something to stop for come first, so a shortened plan still has those."""
    levels, topics = list(Level), list(Topic)
    by_level = sorted(findings, key=lambda it: (levels.index(it.level), topics.index(it.topic)))
    return [each for group in grouped(by_level, lambda it: it.topic).values() for each in group]


def as_text(findings: Sequence[Finding]) -> str:
    def line(finding: Finding) -> str:
        mark = "" if finding.level is Level.NOTE else f"[{finding.level}] "
        return f"  {mark}{_sentence(finding, printable)}"

    return "\n".join([_verdict(findings), *_lines(findings, "\n{}", line)])


def as_markdown(findings: Sequence[Finding]) -> str:
    def line(finding: Finding) -> str:
        mark = "" if finding.level is Level.NOTE else f"**{finding.level.capitalize()}:** "
        return f"- {mark}{_sentence(finding, quoted)}"

    lines, size = [f"**{_verdict(findings)}**"], 0
    for each in _lines(findings, "\n#### {}\n", line):
        if (size := size + len(each.encode()) + 1) > _MOST_BYTES:
            lines.append("\nThe rest does not fit. Run `decisions plan` to see it.")
            break
        lines.append(each)
    return "\n".join(lines)


def _sentence(finding: Finding, shown: Callable[[str], str]) -> str:
    return (
        f"{shown(finding.subject)}: {finding.detail}." if finding.subject else f"{finding.detail}."
    )


def _lines(
    findings: Sequence[Finding], heading: str, line: Callable[[Finding], str]
) -> Iterator[str]:
    topics = grouped(findings, lambda each: each.topic)
    for topic, group in topics.items():
        yield heading.format(_HEADINGS[topic])
        yield from map(line, group)
    is_complete = not any(each.level is Level.UNKNOWN for each in findings)
    absent = [f"no {words}" for topic, words in _ABSENT.items() if topic not in topics]
    if findings and is_complete and absent:
        yield f"\nThe templates show {in_words(absent)}."


def _verdict(findings: Sequence[Finding]) -> str:
    if not findings:
        return "No changes."
    counts = Counter(each.level for each in findings)
    parts = [f"{counted(counts[Level.STOP], 'reason')} to stop"] if counts[Level.STOP] else []
    if unknown := counts[Level.UNKNOWN]:
        parts.append(f"{counted(unknown, 'thing')} that could not be checked")
    verdict = f"Found {in_words(parts) if parts else 'no reason to stop'}"
    verdict += f", besides {counts[Level.ACCEPTED]} accepted." if counts[Level.ACCEPTED] else "."
    pending = {each.topic for each in findings if each.level in (Level.STOP, Level.UNKNOWN)}
    flags = " ".join(f"--accept {topic}" for topic in ACCEPTABLE if topic in pending)
    return f"{verdict} If you mean it, add {quoted(flags)}." if flags else verdict
