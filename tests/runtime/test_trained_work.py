"""What grows with a text is done once, and while its body has the turn that lets /ping in."""

import asyncio
import re
from itertools import pairwise
from unittest.mock import AsyncMock, MagicMock, patch
from zlib import crc32

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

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


@given(st.lists(st.text("ab #<>e\u0301\u4e2d_1.?\n\x1f\xa0"), max_size=3))
def test_the_n_grams_are_those_that_stored_models_hold(texts):
    expected = set()
    for text in texts:
        words = re.findall(r"\w+|[^\w\s.,'\"]", text.casefold())
        expected |= {*words, *map(" ".join, pairwise(words))}
        expected |= {
            f"#{f'<{word}>'[at : at + 4]}" for word in words for at in range(len(word) - 1)
        }
    assert heads.grams_of(texts).tolist() == sorted(crc32(each.encode()) for each in expected)
