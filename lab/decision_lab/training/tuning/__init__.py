"""Fine-tunes a language model with LoRA. Only `network` and `trainer` need PyTorch."""

import sys

# PEFT imports this if it is installed, as it is in AWS's containers. Nothing here uses it, and it
# may need a GPU driver to load, which an image's build does not have.
sys.modules.setdefault("transformer_engine", None)  # type: ignore[arg-type]
