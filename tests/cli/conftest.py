import json

import pytest

from tests.client.conftest import (
    closed_url,
    emulator,
    gateway,
    picture,
    ranker,
    s3,
    sagemaker_stand_in,
    seeing_gateway,
)
from tests.support.servers import TYPED_QUESTIONS

__all__ = [
    "closed_url",
    "emulator",
    "gateway",
    "picture",
    "ranker",
    "s3",
    "sagemaker_stand_in",
    "seeing_gateway",
]


@pytest.fixture
def question_file(tmp_path):
    """With one question of each kind."""
    questions = {name: {"instructions": "Which?"} | q for name, q in TYPED_QUESTIONS.items()}
    (path := tmp_path / "q.json").write_text(json.dumps(questions))
    return path
