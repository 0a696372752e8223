"""Reads a stack's model, fallback and candidate from context, and chooses their instance types."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from aws_cdk import aws_s3 as s3
from aws_cdk import aws_secretsmanager as secretsmanager
from constructs import Construct

from decision_cdk import (
    DEFAULT_CPU_INSTANCE,
    DEFAULT_GPU_INSTANCE,
    Accelerator,
    Candidate,
    InvalidProps,
    Model,
    Release,
)
from decision_cdk.artifacts._origins import PUBLIC_HUB
from decision_cdk.artifacts.model import catalogue_name, is_published, named_models
from decision_cdk.workloads.fit import usual_instance_type
from decision_cdk.workloads.hardware import INSTANCE_TYPES
from decision_cdk.workloads.release_rules import instance_type_for
from stacks.context import MODEL_OPTIONS, Context

DEFAULT_MODEL = "QWEN3_5_4B"
_FORMS = (
    "hf://OWNER/REPOSITORY@COMMIT/FILE.gguf, s3://BUCKET/KEY or the path of a .gguf file, or of "
    "one from `decisions publish`. For a BERT cross-encoder, give its folder, or "
    "hf://OWNER/REPOSITORY@COMMIT/model.safetensors"
)
_OF_ANY_COPY = ("sha256", "native", "trained", "projector", "projector_sha256")


def model_from_context(scope: Construct, context: Context) -> Model:
    return _ModelKeys(scope, context, "model").read() or named_models()[DEFAULT_MODEL]


def fallback_from_context(scope: Construct, context: Context) -> Model | None:
    return _ModelKeys(scope, context, "fallback").read()


def candidate_from_context(scope: Construct, context: Context) -> Candidate | None:
    spec = context.text("candidate") or ""
    is_release = spec.lower().endswith(".json") and not is_published(spec)
    release = Release.from_file(spec) if is_release else None
    chosen = release or _ModelKeys(scope, context, "candidate").read()
    if chosen is None:
        own = (
            f"candidate_{key}" for key in ("calibration", "evaluation", "instance_type", "share")
        )
        context.refuse(own, "has no effect without candidate")
        return None
    percent = context.whole_number("candidate_share")
    create = Candidate.shadow if percent is None else partial(Candidate.share, percent=percent)
    return create(
        chosen,
        instance_type=context.texts("candidate_instance_type"),
        calibration=context.text("candidate_calibration"),
        evaluation=context.text("candidate_evaluation"),
    )


class _ModelKeys:
    """`key` names a model, and its options are called `<key>_sha256` and so on."""

    def __init__(self, scope: Construct, context: Context, key: str) -> None:
        self._scope, self._context, self._key = scope, context, key
        self._id_prefix = "" if key == "model" else key.title()

    def read(self) -> Model | None:
        spec = self._context.text(self._key)
        named = named_models()
        if spec is None or (name := catalogue_name(spec)):
            self._allow_only()
            return None if spec is None else named[str(name)]
        if parts := re.fullmatch(r"hf://([^@]+)@([^/]+)/(.+)", spec):
            self._allow_only(*_OF_ANY_COPY, "token_secret", "hub_url")
            return self._from_hub(*parts.groups())
        if parts := re.fullmatch(r"s3://([a-z0-9][a-z0-9.-]{1,61}[a-z0-9])/(.+)", spec):
            self._allow_only(*_OF_ANY_COPY, "version_id")
            return self._from_s3(*parts.groups())
        if "://" not in spec and (spec.lower().endswith((".gguf", ".json")) or _is_on_disk(spec)):
            self._allow_only("projector")
            return Model.from_file(spec, projector=self._text("projector"))
        raise self._context.error(self._key, f"is not a model; use {', '.join(named)}, {_FORMS}")

    def _text(self, option: str) -> str | None:
        return self._context.text(f"{self._key}_{option}")

    def _texts(self, option: str) -> list[str] | None:
        return self._context.texts(f"{self._key}_{option}")

    def _flag(self, option: str) -> bool:
        return self._context.flag(f"{self._key}_{option}")

    def _allow_only(self, *options: str) -> None:
        for key in (f"{self._key}_{each}" for each in MODEL_OPTIONS if each not in options):
            if self._context.is_set(key):
                unset = "the default" if self._key == "model" else "not set"
                # Without the value, in case a token was given in place of its secret's name.
                raise InvalidProps(
                    f"Context: {key} has no effect on {self._key} "
                    f"({self._context.text(self._key) or unset}); remove it"
                )

    def _from_hub(self, repository: str, revision: str, file: str) -> Model:
        sha256 = self._texts("sha256")
        if sha256 is None:
            raise self._context.error(
                self._key, f"needs {self._key}_sha256; copy it from the file's page on the hub"
            )
        return Model.from_hugging_face(
            repository,
            file=file,
            revision=revision,
            sha256=sha256,
            token=self._secret(),
            hub_url=self._text("hub_url") or PUBLIC_HUB,
            native=self._flag("native"),
            trained=self._flag("trained"),
            projector=self._text("projector"),
            projector_sha256=self._text("projector_sha256"),
        )

    def _secret(self) -> secretsmanager.ISecret | None:
        name, construct_id = self._text("token_secret"), f"{self._id_prefix}HubToken"
        if name is None:
            return None
        if re.fullmatch(r"hf_[A-Za-z0-9]{30,}", name):
            raise InvalidProps(
                f"Context: {self._key}_token_secret looks like the token itself, which would end "
                "up in the template; store it in Secrets Manager and give the secret's name"
            )
        if name.startswith("arn:"):
            return secretsmanager.Secret.from_secret_complete_arn(self._scope, construct_id, name)
        return secretsmanager.Secret.from_secret_name_v2(self._scope, construct_id, name)

    def _from_s3(self, bucket_name: str, key: str) -> Model:
        bucket = s3.Bucket.from_bucket_name(
            self._scope, f"{self._id_prefix}ModelSource", bucket_name
        )
        if key.lower().endswith((".tar.gz", ".tgz")):
            self._allow_only("sha256", "version_id", "native", "trained")
            return Model.from_s3_archive(
                bucket,
                key,
                sha256=self._text("sha256"),
                version_id=self._text("version_id"),
                native=self._flag("native"),
                trained=self._flag("trained"),
            )
        return Model.from_s3(
            bucket,
            key,
            sha256=self._texts("sha256"),
            version_id=self._texts("version_id"),
            native=self._flag("native"),
            trained=self._flag("trained"),
            projector=self._text("projector"),
            projector_sha256=self._text("projector_sha256"),
        )


def _is_on_disk(spec: str) -> bool:
    """Whether it may be a cross-encoder's original files."""
    return spec.endswith(".safetensors") or Path(spec).expanduser().is_dir()


def instance_types(
    context: Context,
    stack: str,
    accelerator: Accelerator,
    models: Sequence[Model],
    keys: tuple[str, str] = ("instance_type", "model"),
) -> str | list[str]:
    """A type or a model meant for another stack must not change this one's hardware and price."""
    usual = DEFAULT_GPU_INSTANCE if accelerator is Accelerator.CUDA else DEFAULT_CPU_INSTANCE
    type_key, model_key = keys
    given = context.texts(type_key)
    chosen = given or [usual_instance_type(models, usual)]
    known = [INSTANCE_TYPES[name] for name in chosen if name in INSTANCE_TYPES]
    if all(hardware.accelerator is accelerator for hardware in known):
        return chosen if len(chosen) > 1 else chosen[0]
    if given:
        raise context.error(
            type_key,
            f"does not fit {stack}, which is for types like {usual}; choose "
            f"another stack, or set the type for one alone with <stack>:{type_key}",
        )
    if accelerator is Accelerator.CPU:
        raise context.error(
            model_key if models[0].default_instance_type == chosen[0] else "fallback",
            f"is meant for a GPU ({chosen[0]}), and {stack} has none; add -c stacks={_twin(stack)}",
        )
    return usual


def require_accelerator(
    context: Context, stack: str, accelerator: Accelerator, release: Release, key: str = "release"
) -> None:
    """A release brings its own type, which must not put a GPU's price on a CPU stack."""
    if INSTANCE_TYPES[instance_type_for(release)].accelerator is not accelerator:
        raise context.error(key, f"is not built for {stack}; add -c stacks={_twin(stack)}")


def _twin(stack: str) -> str:
    return stack.replace("Cpu", "Gpu") if "Cpu" in stack else stack.replace("Gpu", "Cpu")
