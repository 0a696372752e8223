import io
import socket
from contextlib import closing

import boto3
import pytest
from PIL import Image

from decision_cli.serving.background import listen, serving
from decision_cli.serving.gateway import Gateway
from decision_lab.local.models import resolve_model
from tests.client.scripted import scripted_server
from tests.support.emulator import running_emulator
from tests.support.native_models import native_model, projector
from tests.support.servers import server


def behind_a_gateway(*arguments, **settings):
    with (
        server(*arguments, **settings) as runtime,
        listen(0) as listener,
        serving(Gateway(runtime.url).application(), listener) as url,
    ):
        yield url


@pytest.fixture(scope="session")
def gateway():
    yield from behind_a_gateway("recent", "hybrid")


@pytest.fixture(scope="session")
def seeing_gateway():
    yield from behind_a_gateway("recent", native_model("openjev"), SEMIF_MMPROJ_PATH=projector())


@pytest.fixture(scope="session")
def ranker():
    yield from behind_a_gateway("packaged", resolve_model("minilm-ranker"))


@pytest.fixture(scope="session")
def sagemaker_stand_in():
    with scripted_server() as script:
        yield script


@pytest.fixture
def closed_url():
    """A port of ours on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def picture():
    def draw(colour, kind="png"):
        Image.new("RGB", (64, 64), colour).save(file := io.BytesIO(), kind)
        return file.getvalue()

    return draw


@pytest.fixture(scope="session")
def emulator():
    with running_emulator() as url:
        yield url


@pytest.fixture(scope="session")
def s3(emulator):
    """With a bucket named `data`."""
    with closing(boto3.client("s3", endpoint_url=emulator)) as client:
        client.create_bucket(Bucket="data")
        yield client
