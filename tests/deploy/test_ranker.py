"""One line deploys the ranker, from its original files to a real ranking."""

import shlex
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest

from decision_client import DecisionClient
from tests.deploy.account import inventory
from tests.support.cross_encoders import BERLIN, PASSAGES, PINNED, are_the_model_cards, pinned_files
from tests.support.stand_ins.cloud import serving

APP = """
from aws_cdk import App, Stack
from decision_cdk import Builds, BuildSettings, DecisionEndpoint, Model

stack = Stack(app := App(), "Shop")
Builds.of(stack).apply(BuildSettings(hub_url={mirror!r}))
DecisionEndpoint(stack, "Search", model=Model.MINILM_RANKER)
app.synth()
"""


@pytest.fixture
def mirror(tmp_path):
    folder = tmp_path / PINNED.repository / "resolve" / PINNED.revision
    folder.mkdir(parents=True)
    for name, path in pinned_files().items():
        (folder / name).symlink_to(path)
    with serving(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as url:
        yield url


@pytest.mark.usefixtures("real_containers")
def test_one_line_deploys_the_ranker(cloud, mirror, deploy, destroy):
    before = inventory(cloud)
    app = shlex.join([sys.executable, "-c", APP.format(mirror=mirror)])

    deploy(app=app)

    [name] = set(cloud.endpoints.items) - before
    assert cloud.endpoints.variant_of(name)["InstanceType"] == "ml.c6i.large"
    with DecisionClient(name, endpoint_url=cloud.stand_ins_url) as client:
        ranking = client.rank(BERLIN, PASSAGES)
    assert [each.candidate for each in ranking] == PASSAGES[::-1]
    assert are_the_model_cards(each.score for each in reversed(ranking))

    destroy(app=app)
    assert inventory(cloud) == before
