"""The instruct models whose original weights are known by name, to convert or to fine-tune.

Qwen3.5-4B's commit and checksums are those that public projects pin; they were not recomputed.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from decision_core.provisioning.catalogue import plain_name


@dataclass(frozen=True, kw_only=True)
class Base:
    repository: str
    """On Hugging Face."""
    revision: str
    files: Mapping[str, str]
    """The SHA-256 of each file, by name."""
    parameters: int
    """The approximate count, without any that only read images."""
    quantization: str
    """As this model is served before it is tuned."""


def _smollm2(size: str, parameters: int, *, revision: str, config: str, weights: str) -> Base:
    return Base(
        repository=f"HuggingFaceTB/SmolLM2-{size}-Instruct",
        revision=revision,
        files={
            "config.json": config,
            "tokenizer.json": "9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c",
            "tokenizer_config.json": (
                "4ec77d44f62efeb38d7e044a1db318f6a939438425312dfa333b8382dbad98df"
            ),
            "model.safetensors": weights,
        },
        parameters=parameters,
        quantization="Q8_0",
    )


SMOLLM2 = {
    "smollm2-1.7b": _smollm2(
        "1.7B",
        1_700_000_000,
        revision="31b70e2e869a7173562077fd711b654946d38674",
        config="994f50b16abb4ae00880baefe03c10260b5bd608d2bf586f7056ca05a534feea",
        weights="f55217be716b6a997b97b9d8d7eb6fad02e00858f5010ec24f64603c3a98a0e8",
    ),
    "smollm2-360m": _smollm2(
        "360M",
        360_000_000,
        revision="a10cc1512eabd3dde888204e902eca88bddb4951",
        config="224f72354f10d617a359cc82ad15a3c96e866b9b2ffadb81997eeea9e88e22ee",
        weights="e6bffe7435d7ddc10fd3b9a9efd429dafbacb1cb17015fb5562664e7532bf86e",
    ),
    "smollm2-135m": _smollm2(
        "135M",
        135_000_000,
        revision="12fd25f77366fa6b3b4b768ec3050bf629380bac",
        config="8eb740e8bbe4cff95ea7b4588d17a2432deb16e8075bc5828ff7ba9be94d982a",
        weights="5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c",
    ),
}
_QWEN_FILES = {
    "config.json": "ddc63e1c717afa86c865bb5e01313d89d72bb53b97ad4a8a03ba8510c0621670",
    "chat_template.jinja": "a4aee8afcf2e0711942cf848899be66016f8d14a889ff9ede07bca099c28f715",
    "tokenizer.json": "5f9e4d4901a92b997e463c1f46055088b6cca5ca61a6522d1b9f64c4bb81cb42",
    "tokenizer_config.json": "316230d6a809701f4db5ea8f8fc862bc3a6f3229c937c174e674ff3ca0a64ac8",
    "model.safetensors.index.json": (
        "cf3f798ee02ba45f9622aa8892a47369ab667d0afbf154ee7c2212de42e6302d"
    ),
    "model.safetensors-00001-of-00002.safetensors": (
        "26a93f066e1916adb13453dae5a0c707c0fbc71299ed98779571a907b8e74c61"
    ),
    "model.safetensors-00002-of-00002.safetensors": (
        "cb544bd9bfae93dc59b0f22b292f5933573854a7f9b97835c67060d7d910e188"
    ),
}
BASES = SMOLLM2 | {
    "qwen3.5-4b": Base(
        repository="Qwen/Qwen3.5-4B",
        revision="851bf6e806efd8d0a36b00ddf55e13ccb7b8cd0a",
        files=_QWEN_FILES,
        parameters=4_200_000_000,
        quantization="Q4_K_M",
    ),
}


def base_named(name: str) -> str | None:
    """Its key in `BASES`, whatever the case and punctuation. A repository's name counts too."""
    wanted = plain_name(name)
    spelled = ((key, (key, base.repository)) for key, base in BASES.items())
    return next((key for key, names in spelled if wanted in map(plain_name, names)), None)
