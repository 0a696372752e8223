"""Renders the model's chat template once, up to the place where the model gives its answer."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from decision_core.errors import StartupError
from decision_runtime.engine.client import EngineClient

SYSTEM, USER = "SYSTEMTURNGOESHERE", "USERTURNGOESHERE"
_THOUGHT, _ANSWER = "THOUGHTGOESHERE", "ANSWERGOESHERE"
#: What a template that asks for the date is told, on every day.
FIXED_DATE = datetime(2026, 1, 1, 12)
# A template reads the clock through these. The engine fills the last two in the formats below.
_WITHOUT_CLOCK = {"strftime_now": None, "date_string": "", "datetime": ""}
_ENGINE_DATE_FORMATS = ("%d %b %Y", "%b %d %Y")
_DATE_FORMAT = re.compile(r"""(["'])([^"'{}\n]{0,20}%[a-zA-Z][^"'{}\n]{0,40})\1""")
# Apriel's templates tell the model to reason first, and to give its answer after this line.
_FINAL_RESPONSE = "[BEGIN FINAL RESPONSE]"
_TAG_OR_CHARACTER = re.compile(r"<[^<>]*>|.", re.DOTALL)
# Such as </think>, <channel|>, <|END_THINKING|> and [/THINK].
_CLOSING_TAG = re.compile(r"(</[^<>]+>|<[^<>|]+\|>|<\|END_[^<>]+>|\[/\w+\])\s*$")

Message = Mapping[str, str]


@dataclass(frozen=True)
class Rendering:
    text: str
    """With SYSTEM and USER in place of the instruction and the user's turn."""
    adjusted: bool
    """Whether its date was fixed or its ending moved, which gives it another prompt version."""


class _Template:
    def __init__(self, engine: EngineClient, source: str) -> None:
        self._engine = engine
        self.source = source
        # Seed-OSS is told by a budget, and not by the usual switch, that it should not think.
        self.budget = {"thinking_budget": 0} if "thinking_budget" in source else {}
        self.error = "it leaves out or changes the user's text"

    async def apply(self, *messages: Message, **variables: Any) -> str:
        """Empty if the template refuses."""
        body = {
            "messages": messages,
            "chat_template_kwargs": {"enable_thinking": False, **self.budget, **variables},
        }
        async with self._engine.open("/apply-template", body) as response:
            reply = await response.json()
        if "error" in reply:
            self.error = reply["error"]["message"].strip()[-300:]
        return str(reply.get("prompt", ""))


async def render_template(engine: EngineClient, source: str) -> Rendering:
    template = _Template(engine, source)
    asked = [_turn("system", SYSTEM), _turn("user", USER)]
    if SYSTEM not in await template.apply(*asked):  # it refuses or ignores a system turn
        asked = [_turn("user", f"{SYSTEM}\n\n{USER}")]
    rendered, dated = await _with_fixed_date(template, asked)
    if rendered.count(USER) != 1:
        raise StartupError(
            f"the GGUF's chat template cannot render a single user turn: {template.error}"
        )
    start, ending = rendered.split(USER)
    if ending.rstrip().endswith("<think>"):  # a template with no switch for thinking
        return Rendering(f"{start}{USER}{ending.rstrip()}\n\n</think>\n\n", dated)
    answered = await _up_to_the_answer(template, asked, ending)
    if _FINAL_RESPONSE in start and _FINAL_RESPONSE not in answered:
        answered += f"{_FINAL_RESPONSE}\n"
    return Rendering(start + USER + answered, dated or bool(template.budget) or answered != ending)


async def _up_to_the_answer(template: _Template, asked: list[Message], ending: str) -> str:
    """`ending` invites a reply. A finished turn shows what else stands before the answer."""
    answer = _turn("assistant", _ANSWER)
    # With a turn after it, because the engine treats a last answer as one to be continued.
    finished = _between(USER, _ANSWER, await template.apply(*asked, answer, _turn("user", "More")))
    if finished is None:
        return ending
    invited, shown = _after_common_start(ending, finished)
    if not invited.strip():
        # A run of spaces is the template's own indentation, let slip into its output.
        return finished if shown.strip() or not (invited or shown.endswith("  ")) else ending
    # What is left of the invitation opens a thought, or opens and closes an empty one.
    if invited.endswith("\n</think>"):
        ending += "\n\n"  # these models set the tag on a line of its own
    elif not _CLOSING_TAG.search(invited):
        thoughtful = await template.apply(*asked, {**answer, "reasoning_content": _THOUGHT})
        closing = _between(_THOUGHT, _ANSWER, thoughtful)
        if not closing or _between(USER, _THOUGHT, thoughtful) not in (ending, finished):
            return finished
        ending += closing
    return ending if ending.endswith(shown) or _CLOSING_TAG.search(shown) else ending + shown


def _after_common_start(first: str, second: str) -> tuple[str, str]:
    """What is left of each after the start that they share. No tag is cut in two."""
    shared = 0
    for one, other in zip(*map(_TAG_OR_CHARACTER.findall, (first, second)), strict=False):
        if one != other:
            break
        shared += len(one)
    return first[shared:], second[shared:]


async def _with_fixed_date(template: _Template, asked: list[Message]) -> tuple[str, bool]:
    """The prompt with FIXED_DATE for today, and whether it had a date."""
    literals = (found[2] for found in _DATE_FORMAT.finditer(template.source))
    formats = [*_ENGINE_DATE_FORMATS, *literals]
    while True:  # again, should the clock move on meanwhile
        dates = _fixed_dates(formats)
        clockless = await template.apply(*asked, **_WITHOUT_CLOCK)
        rendered = await template.apply(*asked)
        if rendered in (clockless, ""):
            return rendered, False
        if dates == _fixed_dates(formats):
            break
    today = re.compile("|".join(map(re.escape, sorted(dates, key=len, reverse=True))))
    fixed, count = today.subn(lambda found: dates[found[0]], rendered)
    if clockless and not count:
        raise StartupError(
            "the GGUF's chat template reads the clock in a way that cannot be fixed, so its "
            "probabilities would change from day to day; set SM_LLAMA_CPP_CHAT_TEMPLATE to one "
            "without a date"
        )
    return fixed, count > 0  # some templates read the clock and make no use of it


def _fixed_dates(formats: list[str]) -> dict[str, str]:
    now = datetime.now()
    # Some templates also work out yesterday.
    shifts = (timedelta(days=1), timedelta())
    return {
        (now - shift).strftime(each): (FIXED_DATE - shift).strftime(each)
        for shift in shifts
        for each in formats
    }


def _turn(role: str, content: str) -> Message:
    return {"role": role, "content": content}


def _between(start: str, end: str, text: str) -> str | None:
    found = re.search(f"{start}(.*?){end}", text, re.DOTALL)
    return found[1] if found else None
