"""The deployable app. Context chooses its stacks and their settings: see docs/hosting.md."""

import sys
from pathlib import Path

from aws_cdk import App

from decision_cdk import InvalidProps
from stacks import add_stacks
from stacks.context import refuse_repeated_keys

app = App()
try:
    refuse_repeated_keys(Path(__file__).with_name("cdk.json"))
    add_stacks(app)
except InvalidProps as error:
    sys.exit(str(error))
app.synth()
