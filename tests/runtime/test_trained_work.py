"""What grows with a text is done once, and while its body has the turn that lets /ping in."""

import asyncio
from unittest.mock import AsyncMock, MagicMock, patch

import numpy as np

from decision_core.model_file import read_model_file
from decision_runtime.api.system_one import read_question
from decision_runtime.job import Job
from decision_runtime.trained import heads
from decision_runtime.trained.decider import TrainedDecider
from decision_runtime.usage import Usage
from tests.support.trained_models import QUESTIONS, trained_model


def test_a_texts_pieces_are_found_in_its_turn_and_weighed_once_for_a_repeated_question():
    file, usage, in_turn = read_model_file(trained_model()), Usage(), []

    async def encode(inputs, *_):
        usage.release_turn()
        return np.ones((len(inputs), file.get("embedding_length")), np.float32)

    encoder = MagicMock(ends=[0, 1], tokenize=AsyncMock(return_value=[2]), encode=encode)
    questions = [read_question(str(at), QUESTIONS["team"], []) for at in range(64)]
    job = Job(field="questions", state="My parcel is late.", questions=questions, max_tokens=99)
    decider = TrainedDecider(encoder, file, file.classifier)
    with (
        patch.object(heads, "checksums", wraps=heads.checksums) as checksum,
        patch.object(heads, "softmax", wraps=heads.softmax) as softmax,
    ):
        usage.release_turn = lambda: in_turn.append(checksum.call_count)
        assert len(asyncio.run(decider.decide(job, usage, 9))) == 64
    assert checksum.call_count > 0
    assert (in_turn, softmax.call_count) == ([checksum.call_count], 1)
