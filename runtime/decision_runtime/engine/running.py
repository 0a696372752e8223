"""One model's running engine and the queue in front of it, which every kind of model uses."""

from typing import Any

from decision_runtime.engine.backlog import Backlog
from decision_runtime.engine.client import EngineClient
from decision_runtime.engine.setup import ModelSetup
from decision_runtime.engine.slots import SlotPool
from decision_runtime.engine.tokenizer import Tokenizer


class Engine:
    def __init__(self, setup: ModelSetup, client: EngineClient, props: Any, deadline: float):
        self.setup = setup
        self.client = client
        self.props = props
        """What the engine reports at /props."""
        self.build: str = props.get("build_info", "unknown")
        self.context_tokens: int = props["default_generation_settings"]["n_ctx"]
        self.tokenizer = Tokenizer(client, setup.file.special_tokens)
        self.slots = SlotPool(props["total_slots"], setup.plan.batch_size)
        self.backlog = Backlog(deadline)
