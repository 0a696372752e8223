"""Makes the training prompts with the engine and the code that will serve the model."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from io import StringIO
from pathlib import Path

from decision_core.errors import StartupError
from decision_core.model_file import read_model_file
from decision_core.names import Env
from decision_core.questions import as_text
from decision_lab.errors import BadInputError, LocalError
from decision_lab.local.background import BackgroundLoop
from decision_lab.training.embedding import background_engine
from decision_lab.training.tuning.examples import Example
from decision_runtime.engine.client import EngineClient
from decision_runtime.engine.tokenizer import Tokenizer
from decision_runtime.errors import RequestError
from decision_runtime.instruct.frame import make_frame
from decision_runtime.instruct.prompts import PromptBuilder
from decision_runtime.instruct.template import render_template
from decision_runtime.job import Prompt
from decision_runtime.settings import ModelSettings, read_settings

# This engine only tokenizes, so it leaves the memory and the GPU to PyTorch.
_IDLE = {"ctx-size": "256", "parallel": "1", "threads": "1", "device": "none", "fit": "off"}
_IDLE |= {"no-warmup": "true", "no-repack": "true", "log-verbosity": "1"}


class PromptEncoder:
    def __init__(self, loop: BackgroundLoop, builder: PromptBuilder, settings: ModelSettings):
        self._loop, self._builder = loop, builder
        self._layout, self._max_tokens = settings.layout, settings.max_tokens

    def prompts(self, examples: Sequence[Example]) -> list[Prompt]:
        try:
            return self._loop.run(self._encode(examples))
        except RequestError as error:
            raise LocalError(f"could not tokenize the cases: {error}") from error

    def require_servable(self, examples: Sequence[Example]) -> None:
        for each in examples:
            [prompt] = self.prompts([each])
            if len(prompt.answer_tokens) < len(each.target):
                raise BadInputError(
                    f"{each.place}: it has {len(each.target)} options, and this model's "
                    f"vocabulary has labels for {len(prompt.answer_tokens)}"
                )
            if len(prompt.tokens) > self._max_tokens:
                raise BadInputError(
                    f"{each.place}: its prompt has {len(prompt.tokens):,} tokens, and the limit is "
                    f"{self._max_tokens:,}; shorten it, or raise {Env.MAX_TOKENS}"
                )

    async def _encode(self, examples: Sequence[Example]) -> list[Prompt]:
        prompts = []
        for each in examples:
            options = [option.text for option in each.question.options]
            question = (as_text(each.question.instructions), options)
            prompts += await self._builder.build(each.state, [question], self._layout)
        return prompts


def prompt_settings() -> ModelSettings:
    """From the `SEMIF_*` variables, as for `decisions local`."""
    try:
        return read_settings(os.environ).model
    except StartupError as error:
        raise BadInputError(str(error)) from error


@contextmanager
def prompt_encoder(gguf: Path, settings: ModelSettings) -> Iterator[PromptEncoder]:
    template = {k: v for k, v in settings.engine_flags.items() if k.startswith("chat-template")}
    flags = _IDLE | template | {"model": str(gguf)}

    async def start(engine: EngineClient) -> PromptBuilder:
        tokenizer = Tokenizer(engine, read_model_file(gguf).special_tokens)
        rendering = await render_template(engine, (await engine.call("/props"))["chat_template"])
        frame = await make_frame(rendering, tokenizer, settings.instruction)
        return PromptBuilder(tokenizer, frame)

    with ExitStack() as stack:
        try:
            loop, engine = stack.enter_context(background_engine(gguf, flags))
            with redirect_stdout(StringIO()):  # the runtime's log
                builder = loop.run(start(engine))
        except (StartupError, RequestError) as error:
            raise LocalError(f"could not run the base model: {error}") from error
        yield PromptEncoder(loop, builder, settings)
