"""One loaded model, which is all that the API knows of it. A restart replaces it."""

from dataclasses import replace
from typing import Any, Literal
from weakref import WeakKeyDictionary

from decision_core.calibration import EVEN_ODDS, Calibration, Scoring
from decision_core.errors import StartupError
from decision_core.model_file import ModelFile
from decision_core.names import Env
from decision_core.questions import Question, as_text, question_hash, quoted
from decision_runtime.encoder import Encoder
from decision_runtime.engine.chat import Chat
from decision_runtime.engine.setup import Backend, Engine
from decision_runtime.errors import InvalidRequest, TooLong, UnknownQuestion
from decision_runtime.flags import MOST_OMITTED, RuleResult, is_empty
from decision_runtime.instruct.decider import InstructDecider
from decision_runtime.job import Decider, Job, Outcome, Ranking, Verdict
from decision_runtime.native.decider import NativeDecider
from decision_runtime.ranker import Ranker
from decision_runtime.usage import Usage

# No real text has longer tokens, so longer input is refused without being tokenized.
_CHARACTERS_PER_TOKEN = 64
# A body that is large enough for images could hold far more text than can be prepared quickly.
_MAX_TEXT = 1 << 19
_FIT_AGAIN = "run `decisions evaluate` and `decisions calibrate` again"
_OTHER_QUESTION = (
    "the endpoint's calibration was fitted on other wording, options, descriptions or another "
    f'order of options; ask exactly what its file lists under "asked", or {_FIT_AGAIN}'
)
_EMPTY_STATE = "the state has nothing to read, so its answers need review"

#: What a model can be asked, which decides where a request goes.
Ability = Literal[
    "chat", "chat with images", "decision with images", "ranking", "ranking by a criterion"
]


async def load_decider(engine: Engine) -> Decider:
    """With `decider_on`, the one place that tells the kinds of model apart."""
    file = engine.setup.file
    if file.classifier:
        from decision_runtime.engine.encoders import engine_encoder

        return decider_on(await engine_encoder(engine.client, file, engine.backlog), file)
    return NativeDecider(engine) if file.decision_type else await InstructDecider.load(engine)


def decider_on(encoder: Encoder, file: ModelFile) -> Decider:
    if file.is_ranker:
        return Ranker(encoder, file)
    # Only here, so that other models do without NumPy's memory and threads.
    from decision_runtime.trained.decider import TrainedDecider

    if not file.classifier:
        raise StartupError(
            f"{file.path.name} is a sentence encoder, which decides nothing by itself; "
            "give it to `decisions train` as --encoder"
        )
    return TrainedDecider(encoder, file, file.classifier)


class LoadedModel:
    def __init__(self, backend: Backend, decider: Decider) -> None:
        settings, file = backend.setup.settings, backend.setup.file
        self._backend = backend
        self._decider = decider
        self._calibration = settings.calibration
        self._calibration_hash = self._calibration.short_hash() if self._calibration else None
        self._hashes: WeakKeyDictionary[Question, str] = WeakKeyDictionary()
        self._scorings: dict[int, Scoring] = {}
        self._chat = Chat(backend) if isinstance(backend, Engine) and decider.chats else None
        self.name = file.name
        self.summary = f"{decider.kind} from {settings.source or file.path.name}"
        self.created = int(file.path.stat().st_mtime)
        self.classifier = file.classifier
        self.readout = decider.readout
        self.default_orders = settings.orders
        self.context_tokens = backend.context_tokens
        self.max_tokens = settings.max_tokens
        if decider.uses_prompts:
            self.max_tokens = min(settings.max_tokens, backend.context_tokens - 1)
        able: dict[Ability, bool] = {
            "chat": decider.chats,
            "chat with images": decider.chats and settings.mmproj_path is not None,
            "decision with images": decider.reads_images,
            "ranking": decider.ranks,
            "ranking by a criterion": decider.takes_a_criterion,
        }
        self.abilities = {ability for ability, has in able.items() if has}
        self.knows_every_question = decider.knows_every_question
        self.has_threshold = decider.has_threshold or bool(
            self._calibration and self._calibration.has_threshold
        )

    async def warm_up(self, max_request_tokens: int) -> None:
        await self._decider.warm_up(
            {Env.MAX_TOKENS: self.max_tokens, Env.MAX_REQUEST_TOKENS: max_request_tokens}
        )
        if self._calibration:
            served = await self.scoring(self.default_orders)
            if found := self._calibration.scoring.differences(served):
                variable = self._backend.setup.settings.variable(Env.CALIBRATION)
                raise StartupError(
                    f"the calibration in {variable} does not apply here: "
                    f"{'; '.join(found)}. Serve the model and settings that it was fitted with, "
                    f"or {_FIT_AGAIN}"
                )

    async def scoring(self, orders: int) -> Scoring:
        if orders not in self._scorings:
            checksum = await self._backend.setup.checksum()
            self._scorings[orders] = self._decider.scoring(checksum, orders)
        return self._scorings[orders]

    async def describe(self, max_request_tokens: int) -> dict[str, Any]:
        """The `model` field of a SemIf reply. Some of its keys mean nothing here."""
        setup = self._backend.setup
        settings, file = setup.settings, setup.file
        checksum = await setup.checksum()
        return {
            "source": settings.source or file.name,
            "revision": settings.revision,
            "backend": "llamacpp" if setup.program else "onnxruntime",
            "dtype": "gguf-f32" if file.full_precision else "gguf-quantized",
            "gguf": {"file": file.path.name, "bytes": file.size_bytes, "sha256": checksum},
            "vocab_size": file.vocab_size,
            "threads": setup.plan.threads,
            "n_gpu_layers": settings.gpu_layers,
            "max_prompt_tokens": self.max_tokens,
            "context_tokens": self.context_tokens,
            "decode_chunk": setup.plan.ubatch_size,
            "llama_cpp_python_version": None,
            "transformers_version": None,
            "registered_backends": [*setup.gpus, "CPU"],
            "gpu_offload_requested": settings.gpu_layers != 0,
            "max_request_tokens": max_request_tokens,
            # The sample refuses control tokens. Here they are scored as text.
            "reserved_prompt_token_count": 0,
            "serving_config": "repeatable" if settings.repeatable else "prefix-reuse",
            "engine_build": self._backend.build,
        }

    def knows(self, question: Question) -> bool:
        """False for a question that a trained model was not trained on."""
        return len(question.options) == 1 or self._decider.knows(question)

    def near_miss(self, question: Question) -> str | None:
        return self._decider.near_miss(question)

    def chat(self) -> Chat:
        if not self._chat:
            if isinstance(self._decider, Ranker):
                raise InvalidRequest("this endpoint's model only ranks; send a query and documents")
            raise InvalidRequest("this endpoint's model only decides; send questions or a decision")
        return self._chat

    async def decide(self, job: Job, usage: Usage) -> list[Verdict]:
        self._require_readable(job)
        needed = list(filter(self._needs_model, job.questions))
        asked = job if len(needed) == len(job.questions) else replace(job, questions=needed)
        seconds = self._backend.backlog.deadline - usage.elapsed
        decided = iter(await self._decider.decide(asked, usage, seconds) if asked.questions else ())
        verdicts, orders = [], job.orders if self._decider.uses_prompts else 1
        if empty := not job.images and is_empty(job.state):
            usage.warn([_EMPTY_STATE])
        for question in job.questions:
            outcome = next(decided) if self._needs_model(question) else Outcome([1.0])
            verdict = self._calibrate(question, outcome, orders, usage)
            usage.top_probabilities.append(top := max(verdict.probabilities))
            if not verdict.needs_review and (empty or outcome.unfamiliar or top < EVEN_ODDS):
                verdict = replace(verdict, needs_review=True)
            usage.reviews += verdict.needs_review
            verdicts.append(verdict)
        return verdicts

    async def rank(self, ranking: Ranking, usage: Usage) -> list[float]:
        if not self._decider.ranks:
            raise UnknownQuestion(
                "a trained model does not rank; use a ranker or a language model, as the "
                "endpoint's model or as its fallback"
            )
        if ranking.criterion and not self._decider.takes_a_criterion:
            raise UnknownQuestion(
                "this model ranks only by relevance; leave out the criterion, or give the endpoint "
                "a language model as its fallback"
            )
        room = _CHARACTERS_PER_TOKEN * self.max_tokens - len(as_text(ranking.query))
        for at, text in enumerate(ranking.candidates):
            if len(text) > room:
                raise TooLong(
                    f"documents[{at}] and the query are far over the limit of {self.max_tokens} "
                    "tokens; shorten them"
                )
        if not ranking.candidates:
            return []
        seconds = self._backend.backlog.deadline - usage.elapsed
        return await self._decider.rank(ranking, self.max_tokens, usage, seconds)

    def _needs_model(self, question: Question) -> bool:
        """A lone option is the answer, but a trained model may know of likelier ones."""
        if len(question.options) > 1:
            return True
        return not self.knows_every_question and self._decider.knows(question)

    def _require_readable(self, job: Job) -> None:
        if job.images and not self._decider.reads_images:
            raise InvalidRequest(
                "the request holds images, and this endpoint's model reads text only; "
                "remove them, or use a model with image support, such as Clef"
            )
        longest = _CHARACTERS_PER_TOKEN * job.max_tokens
        state = total = len(as_text(job.state))
        for question in job.questions:
            size = state + question.characters
            if size > longest:
                raise TooLong(
                    f"{question.field} makes a prompt of {size} characters, and the limit is "
                    f"{job.max_tokens} tokens; shorten the state, the question or its options"
                )
            total += size - state
        if self._decider.reads_images and total > (most := max(_MAX_TEXT, 2 * longest)):
            raise TooLong(
                f"the request holds more than {most} characters of text; shorten the state, or "
                "send fewer questions"
            )

    def _calibrate(self, asked: Question, outcome: Outcome, orders: int, usage: Usage) -> Verdict:
        if (key := self._hashes.get(asked)) is None:
            key = self._hashes[asked] = question_hash(self._decider.identity(asked))
        (whole, raw), stamp = outcome.trained or (None, ()), self._calibration_hash
        own = RuleResult.of(whole.rule, raw, whole.places) if whole else None
        result = own
        if whole and whole.omitted:
            text = (
                f"leaves out trained options: {whole.omitted}. An answer needs review if they "
                f"hold {MOST_OMITTED:.0%} of the probability; add them to have those cases answered"
            )
            usage.warn([_warning(asked, key, text)])
        if calibration := self._calibration:
            result = _by_file(calibration, key, outcome, orders, own)
        if result:
            return Verdict(outcome, key, calibrated=True, calibration_hash=stamp, **vars(result))
        if calibration or self.has_threshold:
            usage.warn([not_calibrated(asked, key, self._why_uncovered(key, orders))])
        # Where thresholds guard some answers, a reworded question must not slip past them.
        flagged = self.has_threshold or bool(own and own.needs_review)
        return Verdict(
            outcome, key, outcome.probabilities, needs_review=flagged, calibration_hash=stamp
        )

    def _why_uncovered(self, key: str, orders: int) -> str:
        if (calibration := self._calibration) is None:
            return "the model was not trained on it"
        if key in calibration.rule_for:
            if (fitted := calibration.scoring.orders) != orders:
                return f"it was fitted with orders {fitted}; send that, or leave orders out"
            return f"its rule is for another number of options; {_FIT_AGAIN}"
        return _OTHER_QUESTION


def _by_file(
    calibration: Calibration, key: str, outcome: Outcome, orders: int, own: RuleResult | None
) -> RuleResult | None:
    rule, raw, places = calibration.rule_for.get(key), outcome.probabilities, None
    if rule is None and outcome.trained and outcome.trained[0].omitted:
        whole, raw = outcome.trained
        rule, places = calibration.rule_for.get(question_hash(whole.identity)), whole.places
    if rule is None or calibration.scoring.orders != orders or not rule.suits(len(raw)):
        return None
    result = RuleResult.of(rule, raw, places)
    return result.combined_with(own, has_threshold=rule.has_threshold) if own else result


def not_calibrated(question: Question, key: str, cause: str) -> str:
    return _warning(question, key, f"is not calibrated: {cause}")


def _warning(question: Question, key: str, text: str) -> str:
    """Nothing of the request but the question is in it, so that a client can warn once."""
    return f"the question {quoted(question.instructions)} ({key}) {text}"
