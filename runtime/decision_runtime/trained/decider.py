"""Answers the questions that a model was trained on, with one pass of its encoder for them all."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

from decision_core.calibration import Rule, Scoring
from decision_core.classifier import Classifier
from decision_core.errors import StartupError
from decision_core.matching import KnownQuestions
from decision_core.model_file import ModelFile
from decision_core.questions import Question
from decision_core.shown import trained_identity
from decision_runtime.encoder import Encoder, Input
from decision_runtime.errors import TooLong, UnknownQuestion
from decision_runtime.flags import is_empty, renormalized
from decision_runtime.job import Decider, Job, Outcome, WholeQuestion
from decision_runtime.trained.embedder import PROBE, Embedder, count_tokens
from decision_runtime.trained.heads import Array, Features, Heads
from decision_runtime.trained.states import LONE_FIELD, State, StateReader
from decision_runtime.usage import Usage

# Engines and processors agree to about 0.9999, and to about 0.995 where int8 rounds another way.
_LEAST_PROBE_SIMILARITY = {"float32": 0.999, "int8": 0.97}
_WARM_UP_SECONDS = 600
_MOST_NAMED_FIELDS = 8


class TrainedDecider(Decider):
    kind = "Trained classifier"
    readout = "trained heads on the encoder's vector"
    uses_prompts = False
    knows_every_question = False
    ranks = takes_a_criterion = False

    def __init__(self, encoder: Encoder, file: ModelFile, classifier: Classifier) -> None:
        self._file = file
        self._fields = classifier.fields
        self._text_fields = [
            each.name or LONE_FIELD for each in self._fields if each.kind == "text"
        ]
        self._reader = StateReader(
            classifier.fields, classifier.left_out, classifier.constants, classifier.version
        )
        self._embedder = Embedder(
            encoder, file.get("embedding_length"), classifier.encoder.part_tokens
        )
        self._known = KnownQuestions(classifier.questions)
        self._wholes: WeakKeyDictionary[Question, WholeQuestion] = WeakKeyDictionary()
        self._heads = Heads.unpack(classifier.arrays, len(classifier.questions))
        self._rules = [Rule.from_json(each.rule) for each in classifier.questions]
        self.has_threshold = any(rule.has_threshold for rule in self._rules)

    async def warm_up(self, limits: Mapping[str, int]) -> None:
        probe = [await self._embedder.split(PROBE)]
        [vector] = await self._embedder.embed(probe, Usage(), _WARM_UP_SECONDS)
        if not vector @ self._heads.probe >= _LEAST_PROBE_SIMILARITY[self._file.arithmetic]:
            raise StartupError(
                f"{self._file.path.name} is damaged: its encoder does not give the "
                "vectors that it gave in training; copy the file again"
            )

    def scoring(self, model_sha256: str, orders: int) -> Scoring:
        return Scoring.of_trained(model_sha256)

    def knows(self, question: Question) -> bool:
        return self._known.find(question) is not None

    def near_miss(self, question: Question) -> str | None:
        return None if self.knows(question) else self._known.near_miss(question)

    def identity(self, question: Question) -> list[Any]:
        return trained_identity(self._known.find(question))

    async def decide(self, job: Job, usage: Usage, seconds: float) -> list[Outcome]:
        asked = list(map(self._whole, job.questions))
        state = self._reader.read(job.state)
        with usage.timed("encode"):
            texts = [await self._embedder.split(text) for text in state.texts]
        if (tokens := count_tokens(texts)) > job.max_tokens:
            raise TooLong(
                f"state has {tokens} tokens, and the limit is {job.max_tokens}; shorten it"
            )
        # While the body has its turn, or a batch of long texts would all keep /ping waiting.
        features = Features.of([state], self._heads.idf)
        vectors = await self._embedder.embed(texts, usage, seconds)
        usage.input_tokens = usage.evaluated_tokens = tokens
        features = features.with_vectors(vectors[None])
        problems = self._problems(state, texts, vectors)
        unfamiliar = dict(islice(problems.items(), _MOST_NAMED_FIELDS))
        fields = partial(self._as_read, state, problems)
        weighed: dict[int, list[float]] = {}
        outcomes = []
        for whole in asked:
            if (raw := weighed.get(at := whole.position)) is None:
                raw = weighed[at] = self._heads.heads[at].probabilities(features)[0].tolist()
            outcomes.append(
                Outcome(
                    renormalized(raw, whole.places),
                    trained=(whole, raw),
                    unfamiliar=unfamiliar,
                    fields=fields,
                )
            )
        return outcomes

    def _problems(
        self, state: State, texts: Sequence[Sequence[Input]], vectors: Array
    ) -> dict[str, str]:
        problems = dict(state.problems)
        far = self._heads.novelty.far(vectors)
        for name, text, parts, is_far in zip(
            self._text_fields, state.texts, texts, far, strict=True
        ):
            # A text with no tokens is not a missing one, and is near nothing.
            if text and (not parts or is_empty(text)):
                problems[name] = "has nothing that the model can read"
            elif is_far:
                problems[name] = "is unlike the texts that training saw"
        return problems

    def _as_read(self, state: State, problems: Mapping[str, str]) -> list[dict[str, Any]]:
        return [
            {"name": name, "kind": field.kind, "value": read.shown, "problem": problems.get(name)}
            for field, (name, read) in zip(self._fields, state.fields.items(), strict=True)
        ]

    def _whole(self, question: Question) -> WholeQuestion:
        if whole := self._wholes.get(question):
            return whole
        if (match := self._known.find(question)) is None:
            raise UnknownQuestion(self._known.explain(question))
        at, places = match
        options = list(range(len(self._heads.heads[at].bias)))
        whole = self._wholes[question] = WholeQuestion(
            position=at,
            identity=trained_identity((at, options)),
            rule=self._rules[at],
            places=None if places == options else places,
            omitted=self._known.omitted(match),
        )
        return whole
