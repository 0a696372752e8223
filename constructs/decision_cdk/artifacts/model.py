"""A description of weights: which files, from where, with which checksums."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Self

from aws_cdk import aws_s3 as s3
from aws_cdk import aws_secretsmanager as secretsmanager

from decision_cdk._validation import InvalidProps, Problems, is_known, is_pending_lookup
from decision_cdk.artifacts._model_files import (
    PROJECTOR_NAME,
    check_commit,
    check_hub,
    check_inner_path,
    check_kind,
    check_object,
    check_plain_ranker,
    checksums,
    disk_files,
    gguf_files,
    hashed,
    per_file,
    projector_files,
    ranker_name,
    read_kind,
    staged_name,
)
from decision_cdk.artifacts._origins import (
    PUBLIC_HUB,
    BucketOrigin,
    CheckpointOrigin,
    CrossEncoderOrigin,
    DiskOrigin,
    FolderOrigin,
    HubOrigin,
    ModelFile,
    Origin,
    PublishedOrigin,
)
from decision_cdk.artifacts._stager.contents import ARCHIVE_NAME
from decision_cdk.artifacts.model_kind import INSTRUCT, NATIVE, RANKER, STRANDS, TRAINED, ModelKind
from decision_core.classifier import Card, read_card
from decision_core.provisioning.bert import WEIGHTS, CheckpointError, cross_encoder, in_folder
from decision_core.provisioning.catalogue import CATALOGUE, CatalogueEntry
from decision_core.provisioning.catalogue import plain_name as plain_name
from decision_core.provisioning.published import PublishedModel
from decision_core.provisioning.published import is_published as is_published


@dataclass(frozen=True, kw_only=True)
class Model:
    """Weights for an endpoint. Use a member such as `Model.KEV_4B`, or one of the `from_*` methods.

    For a split GGUF name the first shard, `…-00001-of-0000N.gguf`, and give `sha256` as a list
    with one entry for each shard.

    `native=True` says that a GGUF is a native decision model, so that the image gets a recent
    engine. `trained=True` says that `decisions train` made it, so that it gets a small instance.
    Staging refuses such a model without it.
    `projector` names the mmproj GGUF of a model that reads images, in the same place.
    """

    QWEN3_5_4B: ClassVar["Model"]
    JULIA_1: ClassVar["Model"]
    LAYA: ClassVar["Model"]
    KEV_4B: ClassVar["Model"]
    LEV: ClassVar["Model"]
    OPENJEV: ClassVar["Model"]
    CLEF: ClassVar["Model"]
    CLEF_FLASH: ClassVar["Model"]
    MINILM_RANKER: ClassVar["Model"]
    STRANDS_DECIDER_2B: ClassVar["Model"]

    source: str
    """The repository, S3 URI or file name. Never a local path."""
    revision: str | None = None
    """The commit, or the S3 version of the first file."""
    size_bytes: int | None = None
    """The size of all its files together."""
    gguf_file: str | None
    """The first GGUF, relative to /opt/ml/model. None where that is unknown, or for Strands."""
    is_archive: bool = False
    """Whether the source is a model.tar.gz."""
    is_native: bool = False
    """Whether it is made for decisions alone, and so cannot chat."""
    is_trained: bool = False
    """Whether `decisions train` made it."""
    is_ranker: bool = False
    """Whether it is a cross-encoder, which ranks candidates and answers no question."""
    classifier: Card | None = field(default=None, repr=False, compare=False)
    """A trained model's encoder, questions and figures, if synthesis can read them."""
    decision_type: str | None = field(default=None, repr=False)
    """A native model's family, if synthesis can read it."""
    projector_file: str | None = None
    """Relative to /opt/ml/model. None for a model that reads text only."""
    facts: CatalogueEntry | None = field(default=None, repr=False)
    """Licence, languages, context and default instance, for a GGUF of the catalogue."""
    files: tuple[ModelFile, ...] = field(repr=False)
    origin: Origin = field(repr=False)

    @property
    def sha256(self) -> str | None:
        """The checksum of the first GGUF."""
        return None if self.is_archive else self.files[0].sha256

    @property
    def original_sha256(self) -> str | None:
        """For a GGUF that the build converts, the checksum of the weights on the hub."""
        origin = self.origin
        return origin.weights_sha256 if isinstance(origin, CrossEncoderOrigin) else None

    @property
    def is_strands(self) -> bool:
        """Whether AWS's Strands Decider container serves it, in place of llama.cpp."""
        return self.kind is STRANDS

    @property
    def kind(self) -> ModelKind:
        if isinstance(self.origin, CheckpointOrigin):
            return STRANDS
        if self.is_trained:
            return TRAINED
        if self.is_ranker:
            return RANKER
        return NATIVE if self.is_native else INSTRUCT

    @property
    def licence(self) -> str | None:
        """None for a model of yours, whose licence this library cannot know."""
        if self.facts:
            return self.facts.licence
        if self.classifier:
            return self.classifier.encoder.licence
        if isinstance(self.origin, PublishedOrigin):
            return self.origin.published.licence
        return "Apache-2.0" if self.source == Model.STRANDS_DECIDER_2B.source else None

    @property
    def forbids_commercial_use(self) -> bool:
        if self.facts:
            return not self.facts.commercial
        # As in cc-by-nc-4.0.
        return "nc" in (self.licence or "").lower().split("-")

    @property
    def may_be_trained(self) -> bool:
        """True also for a remote file of undeclared kind, whose header synthesis cannot read."""
        is_read = self.facts or isinstance(self.origin, DiskOrigin | PublishedOrigin)
        return self.is_trained or (not is_read and self.kind is INSTRUCT)

    @property
    def _has_unknown_questions(self) -> bool:
        """Staging refuses a trained model that is not declared, so any other answers them all."""
        return self.is_trained and self.classifier is None

    @property
    def training(self) -> tuple[str, str] | None:
        """The encoder and the questions of a trained model, in words."""
        if (trained := self.classifier) is None:
            return None
        encoder = " at ".join(filter(None, (trained.encoder.source, trained.encoder.revision)))
        questions = [f"{each.name} ({len(each.options)} options)" for each in trained.questions]
        return encoder, f"from {trained.cases} cases: {', '.join(questions)}"

    @property
    def default_instance_type(self) -> str | None:
        """None for a GGUF of yours."""
        return (self.facts or self.kind).default_instance_type

    @classmethod
    def from_hugging_face(
        cls,
        repository: str,
        *,
        file: str,
        revision: str,
        sha256: str | Sequence[str],
        size_bytes: int | None = None,
        native: bool = False,
        trained: bool = False,
        projector: str | None = None,
        projector_sha256: str | None = None,
        token: secretsmanager.ISecret | None = None,
        hub_url: str = PUBLIC_HUB,
    ) -> Self:
        """A GGUF or a BERT cross-encoder on Hugging Face, which CodeBuild downloads.

        :param repository: `owner/name`.
        :param file: Its path in the repository. For a cross-encoder, `model.safetensors`.
        :param revision: A full commit hash. Branches and tags move, so they are refused.
        :param sha256: As the file's page shows it.
        :param size_bytes: Of all files. Default: unknown, so sizes are not checked at synth.
        :param token: A secret that holds an access token, for a gated or private repository.
        :param hub_url: A mirror of the hub.
        """
        problems = Problems()
        check_commit(problems, "", repository, revision)
        check_inner_path(problems, "file", file, "repository")
        check_inner_path(problems, "projector", projector, "repository")
        check_kind(problems, native, trained)
        if projector is not None and projector_sha256 is None:
            problems.add("projector needs projector_sha256; copy it from its page on the hub")
        if sha256 is None:
            problems.add("sha256 (None) is required; copy it from the file's page on the hub")
        check_hub(problems, hub_url, token)
        problems.check_count("size_bytes", size_bytes)
        if file == WEIGHTS:
            check_plain_ranker(
                problems,
                native=native,
                trained=trained,
                projector=projector,
                projector_sha256=projector_sha256,
            )
            [checksum] = checksums(problems, sha256, 1)
            problems.raise_if_any("Model.from_hugging_face")
            return cls(
                source=repository,
                revision=revision,
                size_bytes=size_bytes,
                gguf_file=(name := ranker_name(repository)),
                is_ranker=True,
                files=(ModelFile(name=name, path=file, sha256=None, version_id=checksum),),
                origin=CrossEncoderOrigin(
                    hub_url=hub_url.rstrip("/"),
                    repository=repository,
                    revision=revision,
                    token=token,
                    weights_sha256=str(checksum),
                ),
            )
        files = gguf_files(problems, "file", file, sha256, None)
        files += projector_files(problems, projector, projector_sha256)
        problems.raise_if_any("Model.from_hugging_face")
        return cls(
            source=repository,
            revision=revision,
            size_bytes=size_bytes,
            gguf_file=files[0].name,
            is_native=native,
            is_trained=trained,
            projector_file=projector and PROJECTOR_NAME,
            files=files,
            origin=HubOrigin(
                hub_url=hub_url.rstrip("/"), repository=repository, revision=revision, token=token
            ),
        )

    @classmethod
    def from_s3(
        cls,
        bucket: s3.IBucket,
        key: str,
        *,
        sha256: str | Sequence[str] | None = None,
        version_id: str | Sequence[str] | None = None,
        size_bytes: int | None = None,
        native: bool = False,
        trained: bool = False,
        projector: str | None = None,
        projector_sha256: str | None = None,
        projector_version_id: str | None = None,
    ) -> Self:
        """A GGUF in your bucket. The endpoint serves a copy, so yours may change or go.

        :param sha256: The copy is checked against it, and a new value deploys new weights.
        :param version_id: The object's version; a new value deploys new weights. With neither
            this nor `sha256`, a deploy does not notice that the object was replaced.
        :param size_bytes: Of all files. Default: unknown, so sizes are not checked at synth.
        """
        problems = Problems()
        check_object(problems, bucket, key)
        problems.check_count("size_bytes", size_bytes)
        files = gguf_files(problems, "key", key, sha256, version_id)
        files += projector_files(problems, projector, projector_sha256, projector_version_id)
        check_kind(problems, native, trained)
        problems.raise_if_any("Model.from_s3")
        return cls(
            source=f"s3://{bucket.bucket_name}/{key}",
            revision=files[0].version_id,
            size_bytes=size_bytes,
            gguf_file=files[0].name,
            is_native=native,
            is_trained=trained,
            projector_file=projector and PROJECTOR_NAME,
            files=files,
            origin=BucketOrigin(bucket=bucket),
        )

    @classmethod
    def from_s3_archive(
        cls,
        bucket: s3.IBucket,
        key: str,
        *,
        sha256: str | None = None,
        version_id: str | None = None,
        gguf_file: str | None = None,
        size_bytes: int | None = None,
        native: bool = False,
        trained: bool = False,
        projector: str | None = None,
    ) -> Self:
        """A model.tar.gz in your bucket. The endpoint serves a copy, as with `from_s3`.

        :param sha256: Of the archive.
        :param gguf_file: The GGUF to serve, by its path in the archive. Default: the only one.
        :param size_bytes: Once unpacked.
        :param projector: Its path in the archive. `gguf_file` is then needed too.
        """
        problems = Problems()
        check_object(problems, bucket, key)
        problems.check_count("size_bytes", size_bytes)
        is_named = is_known(key) and not is_pending_lookup(key)
        if is_named and not key.lower().endswith((".tar.gz", ".tgz")):
            problems.add(f"key ({key!r}) does not end in .tar.gz; for a GGUF use Model.from_s3")
        for prop, path in (("gguf_file", gguf_file), ("projector", projector)):
            check_inner_path(problems, prop, path, "archive, such as 'model.gguf'")
        if projector is not None and gguf_file is None:
            problems.add("projector needs gguf_file, to tell the two GGUFs apart; name it")
        check_kind(problems, native, trained)
        file = ModelFile(
            name=ARCHIVE_NAME,
            path=key,
            sha256=checksums(problems, sha256, 1)[0],
            version_id=per_file(problems, "version_id", version_id, 1)[0],
        )
        problems.raise_if_any("Model.from_s3_archive")
        return cls(
            source=f"s3://{bucket.bucket_name}/{key}",
            revision=version_id,
            size_bytes=size_bytes,
            gguf_file=gguf_file,
            is_archive=True,
            is_native=native,
            is_trained=trained,
            projector_file=projector,
            files=(file,),
            origin=BucketOrigin(bucket=bucket),
        )

    @classmethod
    def from_file(
        cls, path: str | os.PathLike[str], *, projector: str | os.PathLike[str] | None = None
    ) -> Self:
        """A GGUF, the file of `decisions publish`, or a BERT cross-encoder's original folder.

        Local weights are hashed now, and uploaded by `cdk deploy`. A GGUF's header tells its kind.
        """
        problems, given = Problems(), Path(path).expanduser()
        if given.suffix.lower() == ".json":
            if projector is not None:
                problems.add(
                    "projector has no effect on a published model; publish the two together"
                )
            problems.raise_if_any("Model.from_file")
            return cls._from_published(given)
        if given.is_dir() or (given.name == WEIGHTS and given.exists()):
            check_plain_ranker(problems, projector=projector)
            problems.raise_if_any("Model.from_file")
            return cls._from_folder(given if given.is_dir() else given.parent)
        shards = disk_files(problems, "path", path)
        projectors = [] if projector is None else disk_files(problems, "projector", projector)[:1]
        problems.raise_if_any("Model.from_file")
        decision_type, is_ranker, classifier = read_kind(problems, shards[0])
        problems.raise_if_any("Model.from_file")
        files = (
            *(hashed(shard, staged_name(shard.name)) for shard in shards),
            *(hashed(each, PROJECTOR_NAME) for each in projectors),
        )
        return cls(
            source=files[0].name,
            size_bytes=sum(each.stat().st_size for each in (*shards, *projectors)),
            gguf_file=files[0].name,
            is_native=decision_type is not None,
            decision_type=decision_type,
            is_trained=classifier is not None,
            is_ranker=is_ranker,
            classifier=classifier,
            projector_file=PROJECTOR_NAME if projectors else None,
            files=files,
            origin=DiskOrigin(),
        )

    @classmethod
    def _from_published(cls, path: Path) -> Self:
        try:
            published = PublishedModel.read(path)
        except ValueError as error:
            raise InvalidProps(f"Model.from_file: path ({str(path)!r}) {error}") from None
        files = tuple(
            ModelFile(
                name=PROJECTOR_NAME if each is published.projector else each.name,
                path=published.key_of(each),
                sha256=each.sha256,
            )
            for each in published.files
        )
        return cls(
            source=published.uri,
            size_bytes=sum(each.size_bytes for each in published.files),
            gguf_file=files[0].name,
            is_native=published.kind == "native",
            is_trained=published.kind == "trained",
            is_ranker=published.kind == "ranker",
            classifier=read_card(published.trained) if published.trained else None,
            decision_type=published.decision_type,
            projector_file=PROJECTOR_NAME if published.projector else None,
            files=files,
            origin=PublishedOrigin(published=published),
        )

    @classmethod
    def _from_folder(cls, folder: Path) -> Self:
        try:
            gguf = cross_encoder(in_folder(folder.resolve()))
        except CheckpointError as error:
            raise InvalidProps(f"Model.from_file: path ({str(folder)!r}) {error}") from None
        name = ranker_name(folder.resolve().name)
        return cls(
            source=name,
            size_bytes=gguf.size_bytes,
            gguf_file=name,
            is_ranker=True,
            files=(ModelFile(name=name, path=str(folder), sha256=gguf.sha256()),),
            origin=FolderOrigin(gguf=gguf),
        )

    @classmethod
    def from_strands_checkpoint(
        cls,
        repository: str,
        *,
        revision: str,
        base_repository: str,
        base_revision: str,
        size_bytes: int | None = None,
        token: secretsmanager.ISecret | None = None,
        hub_url: str = PUBLIC_HUB,
    ) -> Self:
        """A v1 Strands Decider checkpoint and its base model, both on Hugging Face.

        Every file is checked against the checksum that the hub lists for it at that commit.

        :param base_repository: The `base_model` of the checkpoint's config.
        :param size_bytes: Of both together. The other props are those of `from_hugging_face`.
        """
        problems = Problems()
        check_commit(problems, "", repository, revision)
        check_commit(problems, "base_", base_repository, base_revision)
        check_hub(problems, hub_url, token)
        problems.check_count("size_bytes", size_bytes)
        # The container answers with the folder's name as the model's.
        folder = str(repository).rpartition("/")[2]
        if folder == "base":
            problems.add(f"repository ({repository!r}) would share the base's folder; rename it")
        problems.raise_if_any("Model.from_strands_checkpoint")
        return cls(
            source=repository,
            revision=revision,
            size_bytes=size_bytes,
            gguf_file=None,
            is_native=True,
            files=(
                ModelFile(name=folder, path=repository, sha256=None, version_id=revision),
                ModelFile(name="base", path=base_repository, sha256=None, version_id=base_revision),
            ),
            origin=CheckpointOrigin(hub_url=hub_url.rstrip("/"), token=token),
        )


def named_models() -> dict[str, Model]:
    return {name: value for name, value in vars(Model).items() if isinstance(value, Model)}


def catalogue_name(text: object) -> str | None:
    """The name of the member of `Model` that `text` spells, in any case and punctuation."""
    spelt = plain_name(str(text)).removeprefix("model")
    return next((name for name in named_models() if plain_name(name) == spelt), None)


def _from_catalogue(entry: CatalogueEntry) -> Model:
    projector = entry.projector
    model = Model.from_hugging_face(
        entry.repository,
        file=entry.weights.name,
        revision=entry.revision,
        sha256=entry.weights.sha256,
        size_bytes=entry.size_bytes,
        native=entry.decision_type is not None,
        projector=projector.name if projector else None,
        projector_sha256=projector.sha256 if projector else None,
    )
    if gguf := entry.converted:
        file = ModelFile(name=gguf.name, path=entry.weights.name, sha256=gguf.sha256)
        model = replace(model, gguf_file=gguf.name, files=(file,), size_bytes=gguf.size_bytes)
    return replace(model, facts=entry, decision_type=entry.decision_type)


for _entry in CATALOGUE.values():
    setattr(Model, _entry.name, _from_catalogue(_entry))

# Both commits are those that several public projects pin. The size is approximate.
Model.STRANDS_DECIDER_2B = Model.from_strands_checkpoint(
    "StrandsAgents/strands-decider-2B-qwen3.5-v1-2610",
    revision="216d1ccb46a9e9b036eb9187b248db98480f77d4",
    base_repository="Qwen/Qwen3.5-2B-Base",
    base_revision="b1485b2fa6dfa1287294f269f5fb618e03d52d7c",
    size_bytes=4_800_000_000,
)
