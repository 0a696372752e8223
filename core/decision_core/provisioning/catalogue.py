"""The models known by name, for the constructs and the command line. Standard library only.

Only the ranker's checksums were recomputed: see docs/status.md. Whoever downloads a file checks it.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType

from decision_core.limits import MAX_CANDIDATES, MAX_OPTIONS


@dataclass(frozen=True)
class PinnedFile:
    name: str
    """Its path in the repository."""
    size_bytes: int
    sha256: str


@dataclass(frozen=True, kw_only=True)
class CatalogueEntry:
    name: str
    """The name of its member in `decision_cdk.Model`."""
    title: str
    repository: str
    """On Hugging Face."""
    revision: str
    """A commit: some files were converted again under the same name."""
    weights: PinnedFile
    projector: PinnedFile | None = None
    """What lets the model read images."""
    converted: PinnedFile | None = None
    """For a ranker, the GGUF made from `weights`. It pins the config and the vocabulary too."""
    licence: str = "Apache-2.0"
    commercial: bool = True
    """Whether the licence allows commercial use."""
    languages: str
    context_tokens: int | None
    """The longest prompt that the model is made for. None where that is unknown."""
    max_options: int = MAX_OPTIONS
    """For a ranker, the most candidates."""
    decision_type: str | None
    """llama.cpp's name for a native decision model's kind. None for any other model."""
    default_instance_type: str

    @property
    def kind(self) -> str:
        if self.converted:
            return "ranker"
        return "native" if self.decision_type else "instruct"

    @property
    def files(self) -> tuple[PinnedFile, ...]:
        return (self.weights, self.projector) if self.projector else (self.weights,)

    @property
    def size_bytes(self) -> int:
        return sum(file.size_bytes for file in self.files)

    @property
    def takes_images(self) -> bool:
        return self.projector is not None


_ENTRIES = (
    CatalogueEntry(
        name="QWEN3_5_4B",
        title="Qwen3.5-4B",
        repository="bartowski/Qwen_Qwen3.5-4B-GGUF",
        revision="4168f45a16a1290d65a4ec0fa312ae917a4c15d6",
        weights=PinnedFile(
            "Qwen_Qwen3.5-4B-Q4_K_M.gguf",
            3_013_027_808,
            "13c16f426047e2de38cd075bdade4a7bcbc8c774384876f677740cda65f8a983",
        ),
        languages="many",
        context_tokens=None,
        decision_type=None,
        default_instance_type="ml.c6i.8xlarge",
    ),
    CatalogueEntry(
        name="JULIA_1",
        title="Julia-1 144M",
        repository="ggml-org/Julia-1-GGUF",
        revision="16fee17949206fbf58da9347daea44d792a81211",
        weights=PinnedFile(
            "Julia-1-Q8_0.gguf",
            168_166_496,
            "1ea6a7e87156eeeda88cb7a36a61265b37ba7b993897b7289b99aea5b5e47069",
        ),
        languages="over 50",
        context_tokens=8192,
        decision_type="laya",
        default_instance_type="ml.c6i.2xlarge",
    ),
    CatalogueEntry(
        name="LAYA",
        title="Laya 421M",
        repository="ggml-org/Laya-GGUF",
        revision="22265007700297ba9e128297e82540cf28c5d7d4",
        weights=PinnedFile(
            "Laya-Q8_0.gguf",
            449_397_600,
            "c06528c5746d3bb8baa72a27938be95abbfd0b226f8471e8a9e365ed0bb066d2",
        ),
        languages="en",
        context_tokens=8192,
        decision_type="laya",
        default_instance_type="ml.c6i.2xlarge",
    ),
    CatalogueEntry(
        name="KEV_4B",
        title="Kev-4B",
        repository="ggml-org/Kev-4B-GGUF",
        revision="d924f2e2c3872da8b8aaf3eb4453b4126deceb79",
        weights=PinnedFile(
            "Kev-4B-Q4_K_M.gguf",
            3_033_489_824,
            "33ae6b18926502b2209a1bf7d3b61a350d65938441515c686bb87d226a19eff9",
        ),
        languages="en",
        context_tokens=8192,
        decision_type="kev",
        default_instance_type="ml.c6i.8xlarge",
    ),
    CatalogueEntry(
        name="LEV",
        title="lev 4B",
        repository="ggml-org/lev-GGUF",
        revision="3e9286a79ae857b4e1de051c92fab6dc574581ce",
        weights=PinnedFile(
            "lev-Q4_K_M.gguf",
            3_011_777_440,
            "3f61b27c00a098dbc79ed099cca3985cbe0b63d17ac7fedebf2dca1d84f7f3a8",
        ),
        languages="en",
        context_tokens=None,
        decision_type="lev",
        default_instance_type="ml.c6i.8xlarge",
    ),
    CatalogueEntry(
        name="OPENJEV",
        title="OpenJev 27B",
        repository="ggml-org/OpenJev-GGUF",
        revision="10840f375658dea7afc5ff4711127bca8218b560",
        weights=PinnedFile(
            "OpenJev-Q4_K_M.gguf",
            18_973_872_288,
            "38b512277edaeec6cd251d146bff6d97bc328fa9db19755401d6e9ab1ccbcba5",
        ),
        projector=PinnedFile(
            "mmproj-OpenJev-Q8_0.gguf",
            629_247_232,
            "e372cdbf59fdd6bd2504cb64c988b31c7a42ac406a8f711df4b7a7acd9216f1e",
        ),
        licence="CC-BY-NC-4.0",
        commercial=False,
        languages="en, de, fr, hi, zh, ja",
        context_tokens=16384,
        max_options=52,
        decision_type="openjev",
        default_instance_type="ml.g6e.xlarge",
    ),
    CatalogueEntry(
        name="CLEF",
        title="Clef 27B",
        repository="ggml-org/Clef-GGUF",
        revision="63840a1a68cb7084c88610cffc328509356b04cb",
        weights=PinnedFile(
            "Clef-Q4_K_M.gguf",
            19_232_219_200,
            "bd9b8ae24c5752a2bb5e2733d5168340d5f04457e02b8bf0d1bc9285ec3d4f61",
        ),
        projector=PinnedFile(
            "mmproj-Clef-Q8_0.gguf",
            629_247_424,
            "0d901ea999ae122ba0afeb4a3f4c4ac9a90baa07f1d120df9c350082db1190a8",
        ),
        languages="en",
        context_tokens=None,
        decision_type="clef",
        default_instance_type="ml.g6e.xlarge",
    ),
    CatalogueEntry(
        name="CLEF_FLASH",
        title="Clef-Flash 9B",
        repository="ggml-org/Clef-Flash-GGUF",
        revision="a5a18a6e13bb36573a5f11385a1e7b9a0c868e9e",
        weights=PinnedFile(
            "Clef-Flash-Q4_K_M.gguf",
            6_732_781_824,
            "eef2968c238a80d49d340430f22410ea3db9934ad1c6fdb233a503cbf9a9b54e",
        ),
        projector=PinnedFile(
            "mmproj-Clef-Flash-Q8_0.gguf",
            624_229_728,
            "9dd8bc279f57d33b0697d4d0fe900fe751a24c9e3d30ab90969d4714ffc0722d",
        ),
        languages="unknown",
        context_tokens=None,
        decision_type="clef",
        default_instance_type="ml.g6.xlarge",
    ),
    CatalogueEntry(
        name="MINILM_RANKER",
        title="MS MARCO MiniLM-L6 23M",
        repository="cross-encoder/ms-marco-MiniLM-L6-v2",
        revision="233902d25c440f23af6f7d6e94d2946bac0bee0a",
        weights=PinnedFile(
            "model.safetensors",
            90_870_598,
            "821d1aa69520101d6e0737f78a042ae25b19e5cb9160701909d10434f4aeb0ae",
        ),
        converted=PinnedFile(
            "ms-marco-MiniLM-L6-v2.gguf",
            91_491_104,
            "bcc8ca877328e75d2834b74641cff65fca7fe4c61827a3e3f35fb8efd182e867",
        ),
        languages="en",
        context_tokens=512,
        max_options=MAX_CANDIDATES,
        decision_type=None,
        default_instance_type="ml.c6i.large",
    ),
)
CATALOGUE: Mapping[str, CatalogueEntry] = MappingProxyType({e.name: e for e in _ENTRIES})


def find_entry(name: str) -> CatalogueEntry | None:
    """`kev-4b` finds KEV_4B, and `qwen3.5-4b` finds QWEN3_5_4B."""
    wanted = plain_name(name)
    return next((entry for entry in _ENTRIES if plain_name(entry.name) == wanted), None)


def plain_name(name: str) -> str:
    """What is left of a model's name without case and punctuation."""
    return re.sub(r"[-._\s]", "", name).casefold()
