"""A loaded engine, ready to answer. A restart replaces all of it."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, replace

from decision_core.calibration import Scoring
from decision_core.errors import StartupError
from decision_core.names import Env
from decision_core.sizing import MIB, EnginePlan
from decision_runtime.engine.client import EngineClient
from decision_runtime.engine.command import has_tiled_attention
from decision_runtime.errors import InvalidRequest, TooLong
from decision_runtime.job import Decider, Job, Outcome
from decision_runtime.native.decider import NativeDecider
from decision_runtime.native.quoting import with_labels_indented
from decision_runtime.scoring.backlog import Backlog
from decision_runtime.scoring.costs import Costs
from decision_runtime.scoring.decider import InstructDecider
from decision_runtime.scoring.encoder import Encoder
from decision_runtime.scoring.frame import make_frame
from decision_runtime.scoring.prompt import as_text
from decision_runtime.scoring.scorer import Scorer
from decision_runtime.scoring.slots import SlotPool
from decision_runtime.scoring.snapshots import Snapshots
from decision_runtime.scoring.template import render_template
from decision_runtime.scoring.tiles import Tiles
from decision_runtime.scoring.tokenizer import Tokenizer
from decision_runtime.scoring.usage import Usage
from decision_runtime.settings import Settings
from decision_runtime.verdict import Verdict, judge, question_hash
from decision_runtime.weights import Weights

# No real text has longer tokens, so longer input is refused without being tokenized.
_CHARACTERS_PER_TOKEN = 64
# A body that is large enough for images could hold far more text than can be prepared quickly.
_MOST_TEXT = 1 << 19


@dataclass(frozen=True, kw_only=True)
class Backend:
    settings: Settings
    weights: Weights
    gpus: Collection[str]
    plan: EnginePlan
    engine: EngineClient
    engine_build: str
    context_tokens: int
    takes_images: bool
    chats: bool
    adjusted_prompt: bool
    decider: Decider
    snapshots: Snapshots
    slots: SlotPool
    chat_turns: asyncio.Semaphore
    backlog: Backlog

    @property
    def max_tokens(self) -> int:
        return min(self.settings.max_tokens, self.context_tokens - 1)

    async def scoring(self, orders: int) -> Scoring:
        return Scoring.of(
            model_sha256=await self.weights.checksum(),
            native=bool(self.weights.file.decision_type),
            layout=self.settings.layout,
            instruction=self.settings.instruction,
            orders=orders,
            adjusted=self.adjusted_prompt,
        )

    async def decide(self, job: Job, usage: Usage) -> list[Verdict]:
        native, calibration = bool(self.weights.file.decision_type), self.settings.calibration
        sent = job.questions
        if self.weights.file.letters_its_options:
            job = replace(job, questions=[with_labels_indented(each) for each in job.questions])
        verdicts = [
            judge(question_hash(question, native), outcome, calibration, job.orders)
            for question, outcome in zip(job.questions, await self._ask(job, usage), strict=True)
        ]
        fitted = calibration.rule_for if calibration else {}
        usage.warnings += [
            f"{question.field} is not calibrated: a line of it starts like an option and is now "
            "indented; run `decisions evaluate` and `decisions calibrate` again"
            for question, verdict in zip(sent, verdicts, strict=True)
            if fitted
            and verdict.question_hash not in fitted
            and question_hash(question, native, as_sent=True) in fitted
        ]
        usage.top_probabilities += [max(verdict.probabilities) for verdict in verdicts]
        usage.reviews += sum(verdict.needs_review for verdict in verdicts)
        return verdicts

    async def _ask(self, job: Job, usage: Usage) -> list[Outcome]:
        if job.images and not self.takes_images:
            raise InvalidRequest(
                "the request holds images, and this endpoint's model reads text only; "
                "remove them, or use a model with image support, such as Clef"
            )
        longest = _CHARACTERS_PER_TOKEN * job.max_tokens
        state = total = len(as_text(job.state))
        for question in job.questions:
            options = sum(len(option.text) for option in question.options)
            size = state + len(as_text(question.instructions)) + options
            if size > longest:
                raise TooLong(
                    f"{question.field} makes a prompt of {size} characters, and the limit is "
                    f"{job.max_tokens} tokens; shorten the state, the question or its options"
                )
            total += size - state
        if self.takes_images and total > (most := max(_MOST_TEXT, 2 * longest)):
            raise TooLong(
                f"the request holds more than {most} characters of text; shorten the state, or "
                "send fewer questions"
            )
        # A question with one option needs no model.
        asked = [question for question in job.questions if len(question.options) > 1]
        seconds = self.settings.deadline_seconds - usage.elapsed
        decided = iter(
            await self.decider.decide(replace(job, questions=asked), usage, seconds)
            if asked
            else ()
        )
        return [
            next(decided) if len(question.options) > 1 else Outcome(probabilities=[1.0])
            for question in job.questions
        ]


async def prepare_backend(
    settings: Settings,
    weights: Weights,
    gpus: Collection[str],
    plan: EnginePlan,
    engine: EngineClient,
) -> Backend:
    model = weights.file
    properties = await engine.call("/props")
    tokenizer = Tokenizer(engine, model.special_tokens)
    slots = SlotPool(properties["total_slots"], plan.batch_size)
    backlog = Backlog(settings.deadline_seconds)
    costs = Costs(model.sequence_bytes, always=settings.always_reuse)
    snapshots = Snapshots(engine, costs, plan.cache_mib * MIB, model.sequence_bytes)
    adjusted = False
    decider: NativeDecider | InstructDecider
    if model.decision_type:
        decider = NativeDecider(model, engine, tokenizer, slots, backlog)
    else:
        rendering = await render_template(engine, properties["chat_template"])
        frame = await make_frame(rendering, tokenizer, settings.instruction)
        encoder, adjusted = Encoder(tokenizer, frame, settings.layout), frame.adjusted
        reused = None if settings.repeatable else snapshots
        tiles = Tiles.on_a_cpu(model) if has_tiled_attention(settings, model) else Tiles()
        scorer = Scorer(engine, slots, backlog, reused, tiles)
        decider = InstructDecider(encoder, scorer)
    backend = Backend(
        settings=settings,
        weights=weights,
        gpus=gpus,
        plan=plan,
        engine=engine,
        engine_build=properties.get("build_info", "unknown"),
        context_tokens=properties["default_generation_settings"]["n_ctx"],
        takes_images=bool(model.decision_type and properties["modalities"]["vision"]),
        chats=not model.decision_type,
        adjusted_prompt=adjusted,
        decider=decider,
        snapshots=snapshots,
        slots=slots,
        # A chat can hold its slot for minutes, so one slot is left for decisions.
        chat_turns=asyncio.Semaphore(max(1, slots.count - 1)),
        backlog=backlog,
    )
    await decider.warm_up(
        {Env.MAX_TOKENS: backend.max_tokens, Env.MAX_REQUEST_TOKENS: settings.max_request_tokens}
    )
    if settings.calibration and (
        differences := settings.calibration.scoring.differences(
            await backend.scoring(settings.orders)
        )
    ):
        raise StartupError(f"{Env.CALIBRATION} does not apply here: {'; '.join(differences)}")
    return backend
