"""A stack with three `DecisionTraining`s, and someone who may use them."""

from aws_cdk import Tags
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms

from decision_cdk import DecisionTraining, Network
from tests.cdk.artifacts.deployed import Deployed
from tests.cdk.artifacts.synthesis import ENV, new_stack
from tests.cdk.synth import FEATURE_FLAGS, Synthesized


class _WithShortIds(Deployed):
    def _name(self, logical_id):
        is_of_ec2 = self.resources[logical_id]["Type"].startswith("AWS::EC2::")
        return super()._name(logical_id)[-24 if is_of_ec2 else 0 :]


class Setups:
    """`Gpu` has the defaults. `Cpu` has a key and a VPC. `Light` trains only classifiers."""

    def __init__(self, folder):
        stack = new_stack(folder, ENV, FEATURE_FLAGS)
        network = Network(vpc=ec2.Vpc(stack, "Vpc", max_azs=2))
        governed = {"network": network, "encryption_key": kms.Key(stack, "Key")}
        made = {
            "Gpu": DecisionTraining(stack, "Gpu"),
            "Cpu": DecisionTraining(stack, "Cpu", instance_type="ml.c6i.8xlarge", **governed),
            "Light": DecisionTraining(stack, "Light", base=None),
        }
        user = iam.Role(stack, "User", assumed_by=iam.AccountRootPrincipal())
        for training in made.values():
            training.grant_run(user)
        Tags.of(stack).add("team", "search")
        self.names = {key: training.training_name for key, training in made.items()}
        self.synthesized = Synthesized(stack)
        self.deployed = _WithShortIds(self.synthesized.template)

    def id(self, kind, prefix):
        [key] = [key for key in self.deployed.ids(kind) if key.startswith(prefix)]
        return key

    def role(self, setup):
        return self.id("AWS::IAM::Role", "User" if setup == "User" else f"{setup}Role")

    def parameter(self, setup):
        return self.deployed.properties(self.id("AWS::SSM::Parameter", setup))
