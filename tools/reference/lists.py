"""The pages of context keys, runtime settings and models."""

from dataclasses import fields
from typing import get_args

from decision_cdk import Model
from decision_core.names import Env
from decision_core.provisioning.bases import BASES, SMOLLM2
from decision_core.provisioning.catalogue import CATALOGUE
from decision_lab.training.encoders import PINNED
from decision_runtime.settings import FallbackSettings, ModelSettings, ServerSettings
from stacks.context import SETTINGS
from stacks.guard import GUARDED, LATCHED
from tools.reference.markdown import code, page, paragraphs, table
from tools.reference.source import attributes, summary


def context_page() -> str:
    guards = dict.fromkeys(GUARDED, "Without a release") | dict.fromkeys(LATCHED, "Always")
    rows = ((code(key), text, guards.get(key, "")) for key, text in SETTINGS.items())
    about = "[Hosting](../hosting.md#the-ready-made-app) explains these settings and their guard."
    return page("Context keys", [about, table(["Key", "Meaning", "Guarded"], rows)])


def settings_page() -> str:
    descriptions = attributes(Env)
    rows = {}
    for group in (ServerSettings, ModelSettings, FallbackSettings):
        for field in fields(group):
            match get_args(field.type):
                case _, _, Env() as name, *others:
                    text = descriptions[name.name].description
                    also = f" If it is not set, the runtime reads {code(*others)}."
                    rows[name] = (
                        code(name),
                        _default(field.default),
                        text + also if others else text,
                    )
    listed = table(["Variable", "Default", "Meaning"], (rows[name] for name in Env))
    return page("Runtime settings", [paragraphs(summary(Env)), listed])


def _default(value: object) -> str:
    if value is None or value == ():
        return ""
    return code(str(value).lower() if isinstance(value, bool) else value)


def models_page() -> str:
    ggufs = [
        (
            code(entry.name),
            _on_the_hub(entry.repository, entry.revision),
            entry.kind,
            f"{entry.size_bytes / 1e9:.1f} GB",
            entry.licence,
            entry.languages,
            f"{entry.context_tokens:,}" if entry.context_tokens else "unknown",
            str(entry.max_options),
            "yes" if entry.takes_images else "no",
            code(entry.default_instance_type),
        )
        for entry in CATALOGUE.values()
    ]
    others = [
        (
            code(name),
            _on_the_hub(model.source, model.revision),
            f"{(model.size_bytes or 0) / 1e9:.1f} GB",
            str(model.licence),
            code(model.default_instance_type),
        )
        for name, model in vars(Model).items()
        if isinstance(model, Model) and name not in CATALOGUE
    ]
    encoders = [
        (
            code(name),
            _on_the_hub(each.source, each.revision),
            str(each.licence),
            str(each.part_tokens),
        )
        for name, each in ((name, pin.encoder) for name, pin in PINNED.items())
    ]
    bases = [
        (
            code(name),
            _on_the_hub(base.repository, base.revision),
            f"{base.parameters / 1e6:,.0f} million",
            base.quantization,
            "yes" if name in SMOLLM2 else "no",
        )
        for name, base in BASES.items()
    ]
    facts = ["Kind", "Size", "Licence", "Languages", "Context", "Options", "Images", "Instance"]
    return page(
        "Models by name",
        [
            "## The catalogue",
            table(["`Model.`", "Source", *facts], ggufs),
            "## In a container of their own",
            table(["`Model.`", "Source", "Size", "Licence", "Instance"], others),
            "## Encoders for training",
            table(["`--encoder`", "Source", "Licence", "Tokens at once"], encoders),
            "## Bases for fine-tuning",
            table(
                ["`--base`", "Source", "Parameters", "Precision", "Also a local `--model`"], bases
            ),
        ],
    )


def _on_the_hub(repository: str, revision: str | None) -> str:
    return f"[{repository}](https://huggingface.co/{repository}/tree/{revision})"
