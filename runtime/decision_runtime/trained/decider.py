"""Answers the questions that a model was trained on, with one pass of its encoder for them all."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from decision_core.calibration import Rule, Scoring
from decision_core.classifier import Classifier
from decision_core.errors import StartupError
from decision_core.matching import KnownQuestions, Match
from decision_core.model_file import ModelFile
from decision_core.questions import Question
from decision_core.shown import trained_identity
from decision_runtime.encoder import Encoder
from decision_runtime.errors import TooLong, UnknownQuestion
from decision_runtime.flags import is_empty, renormalized
from decision_runtime.job import Decider, Job, Outcome, WholeQuestion
from decision_runtime.trained.embedder import PROBE, Embedder, count_tokens
from decision_runtime.trained.heads import Array, Features, Heads
from decision_runtime.trained.states import State, StateReader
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
        self._reader = StateReader(
            classifier.fields, classifier.left_out, classifier.constants, classifier.version
        )
        self._embedder = Embedder(
            encoder, file.get("embedding_length"), classifier.encoder.part_tokens
        )
        self._known = KnownQuestions(classifier.questions)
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
        matches = [self._match(question) for question in job.questions]
        state = self._reader.read(job.state)
        # While the body has its turn, or a batch of long texts would all keep /ping waiting.
        features = Features.of([state], self._heads.idf)
        vectors = await self._vectors(state, job, usage, seconds)
        features = features.with_vectors(vectors[None])
        problems = self._problems(state, vectors)
        unfamiliar = dict(islice(problems.items(), _MOST_NAMED_FIELDS))
        fields = [
            {"name": name, "kind": field.kind, "value": read.shown, "problem": problems.get(name)}
            for field, (name, read) in zip(self._fields, state.fields.items(), strict=True)
        ]
        weighed = {at: self._heads.heads[at].probabilities(features)[0] for at in dict(matches)}
        outcomes = []
        for at, order in matches:
            raw = weighed[at].tolist()
            whole = WholeQuestion(
                identity=trained_identity((at, list(range(len(raw))))),
                rule=self._rules[at],
                probabilities=raw,
                places=order,
                omitted=self._known.omitted((at, order)),
            )
            outcomes.append(
                Outcome(
                    renormalized(raw, order), trained=whole, unfamiliar=unfamiliar, fields=fields
                )
            )
        return outcomes

    def _problems(self, state: State, vectors: Array) -> dict[str, str]:
        problems = state.problems
        texts = [(name, each.text) for name, each in state.fields.items() if each.text is not None]
        far = self._heads.novelty.far(vectors)
        for (name, text), vector, is_far in zip(texts, vectors, far, strict=True):
            # A text with no tokens is not a missing one, and is near nothing.
            if text and (is_empty(text) or not vector.any()):
                problems[name] = "has nothing that the model can read"
            elif is_far:
                problems[name] = "is unlike the texts that training saw"
        return problems

    def _match(self, question: Question) -> Match:
        if (match := self._known.find(question)) is None:
            raise UnknownQuestion(self._known.explain(question))
        return match

    async def _vectors(self, state: State, job: Job, usage: Usage, seconds: float) -> Array:
        with usage.timed("encode"):
            texts = [await self._embedder.split(text) for text in state.texts]
        if (tokens := count_tokens(texts)) > job.max_tokens:
            raise TooLong(
                f"state has {tokens} tokens, and the limit is {job.max_tokens}; shorten it"
            )
        vectors = await self._embedder.embed(texts, usage, seconds)
        usage.input_tokens = usage.evaluated_tokens = tokens
        return vectors
