"""A release file: a built image and staged weights, which a stack hosts without building."""

import os
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from constructs import Construct

from decision_cdk._validation import InvalidProps, is_known
from decision_cdk.artifacts._origins import Access, ModelFile, Origin
from decision_cdk.artifacts.model import Model
from decision_cdk.artifacts.model_kind import INSTRUCT, NATIVE, RANKER, STRANDS, TRAINED, ModelKind
from decision_core.classifier import read_card
from decision_core.long_values import template_json
from decision_core.names import Env
from decision_core.provisioning.bert import WEIGHTS
from decision_core.provisioning.catalogue import CatalogueEntry, PinnedFile
from decision_core.provisioning.release import CheckedFile, ModelFacts, ReleaseFile

_KINDS: dict[Any, ModelKind] = {
    "instruct": INSTRUCT,
    "native": NATIVE,
    "trained": TRAINED,
    "ranker": RANKER,
    "strands": STRANDS,
}


@dataclass(frozen=True, kw_only=True)
class Release:
    """What `decisions release` wrote. Make one with `from_file`, and pass it as `release=`."""

    _file: ReleaseFile = field(repr=False)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        """A file that is damaged, edited or too new is refused, with the field's name."""
        if not isinstance(path, str | os.PathLike):
            raise InvalidProps(f"Release.from_file: path ({path!r}) is not the path of a file")
        try:
            return cls(_file=ReleaseFile.read(Path(path).expanduser()))
        except ValueError as error:
            raise InvalidProps(f"Release.from_file: {os.fspath(path)!r} {error}") from None

    @property
    def id(self) -> str:
        """Names the image and the weights, and is the same in every account and region."""
        return self._file.id

    @property
    def regions(self) -> list[str]:
        """Where it can be hosted."""
        return [place.region for place in self._file.places]

    @property
    def models(self) -> list[Model]:
        """The model, and then any fallback. They describe the weights, and cannot be staged."""
        # The version that first listed questions also refused to stage an undeclared trained model.
        is_screened = self._lists_questions
        return [ReleasedModel.of(facts, is_screened) for facts in self._file.models]

    @property
    def _lists_questions(self) -> bool:
        return Env.QUESTIONS in (self._file.image.settings or ())

    def _as_text(self) -> str:
        return template_json(self._file.to_json())


def facts_of(model: Model) -> ModelFacts:
    """What a release file records of the model."""
    kind = next(name for name, each in _KINDS.items() if each is model.kind)
    entry, training = model.facts, model.training
    checked = [
        *((file.name, file.sha256) for file in model.files),
        (WEIGHTS, model.original_sha256),
    ]
    return ModelFacts(
        # A bucket of the same stack has no name yet.
        source=plain_text(model.source if is_known(model.source) else model.files[0].name, 1024),
        revision=model.revision if is_known(model.revision) else None,
        kind="unread" if model.may_be_trained and not model.is_trained else kind,
        licence=model.licence and plain_text(model.licence),
        commercial=not model.forbids_commercial_use,
        size_bytes=model.size_bytes,
        gguf_file=model.gguf_file,
        projector_file=model.projector_file,
        checksums=[CheckedFile(name=name, sha256=sha256) for name, sha256 in checked if sha256],
        title=entry.title if entry else None,
        context_tokens=entry.context_tokens if entry else None,
        decision_type=model.decision_type and plain_text(model.decision_type),
        encoder=plain_text(training[0]) if training else None,
        questions=plain_text(training[1]) if training else None,
        trained=model.classifier.to_card() if model.classifier else None,
    )


def plain_text(text: str, length: int = 250) -> str:
    """Text from a file's header, without the braces that CloudFormation reads as a reference."""
    shown = "".join(letter if letter.isprintable() else " " for letter in text)
    return textwrap.shorten(shown.replace("{", "(").replace("}", ")"), length)


@dataclass(frozen=True)
class _ReleaseOrigin(Origin):
    def bind(self, scope: Construct, files: Sequence[ModelFile]) -> Access:
        raise InvalidProps(
            f"{scope.node.path}: model is part of a release, and is staged already; "
            "pass the release as release="
        )


@dataclass(frozen=True, kw_only=True)
class ReleasedModel(Model):
    """A model as a release describes it. It ignores the catalogue, which may have changed since."""

    released: ModelFacts = field(repr=False)
    is_screened: bool = field(repr=False)
    """Whether its build would have refused it, if it were trained and not declared so."""

    @classmethod
    def of(cls, facts: ModelFacts, is_screened: bool) -> Self:
        return cls(
            released=facts,
            is_screened=is_screened,
            classifier=read_card(facts.trained) if facts.trained else None,
            decision_type=facts.decision_type,
            source=facts.source,
            revision=facts.revision,
            size_bytes=facts.size_bytes,
            gguf_file=facts.gguf_file,
            projector_file=facts.projector_file,
            is_native=facts.kind in ("native", "strands"),
            is_trained=facts.kind == "trained",
            is_ranker=facts.kind == "ranker",
            facts=_entry(facts) if facts.title else None,
            files=tuple(ModelFile(name=f.name, path="", sha256=f.sha256) for f in facts.checksums),
            origin=_ReleaseOrigin(),
        )

    @property
    def sha256(self) -> str | None:
        return next((file.sha256 for file in self.files if file.name == self.gguf_file), None)

    @property
    def original_sha256(self) -> str | None:
        return next((file.sha256 for file in self.files if file.name == WEIGHTS), None)

    @property
    def kind(self) -> ModelKind:
        return _KINDS.get(self.released.kind, INSTRUCT)

    @property
    def licence(self) -> str | None:
        return self.released.licence

    @property
    def forbids_commercial_use(self) -> bool:
        return not self.released.commercial

    @property
    def may_be_trained(self) -> bool:
        return self.released.kind in ("trained", "unread")

    @property
    def _has_unknown_questions(self) -> bool:
        return not self.classifier and (
            self.is_trained if self.is_screened else self.may_be_trained
        )

    @property
    def default_instance_type(self) -> str | None:
        return self.kind.default_instance_type

    @property
    def training(self) -> tuple[str, str] | None:
        encoder, questions = self.released.encoder, self.released.questions
        return (encoder, questions) if encoder and questions else None


def _entry(facts: ModelFacts) -> CatalogueEntry:
    return CatalogueEntry(
        name="",
        title=str(facts.title),
        repository=facts.source,
        revision=facts.revision or "",
        weights=PinnedFile(facts.gguf_file or "", facts.size_bytes or 0, ""),
        licence=facts.licence or "",
        commercial=facts.commercial,
        languages="",
        context_tokens=facts.context_tokens,
        decision_type=facts.decision_type,
        default_instance_type="",
    )
