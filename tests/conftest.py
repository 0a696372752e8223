import os

from decision_cli.offline import offline_environment

# Before any test imports boto3 or starts the CDK: nothing here may reach a real account.
_offline = offline_environment(os.environ)
os.environ.clear()
os.environ.update(_offline)
