"""A pipeline in one account that builds once, tests in dev, and promotes to another account.

    cdk deploy --app "python -m examples.pipeline" Pipeline \\
        -c dev=111122223333 -c prod=444455556666 -c region=us-east-1 \\
        -c source=OWNER/REPOSITORY -c connection=CONNECTION_ARN

The repository is a copy of this one, with your `tickets.csv` and `questions.json`.
The stage `Build` deploys the build stack, writes the release and synthesizes the app with it. `Dev`
hosts it and evaluates it, and `Prod` hosts it only if that passes. The digest is in the templates,
so a later build cannot change what an earlier run promotes. The first deploy has no release yet, so
the pipeline adds `Dev` and `Prod` to itself during its first run. See docs/updating.md.
"""

import shlex
from pathlib import Path

from aws_cdk import App, Duration, Environment, Stack, Stage, pipelines
from aws_cdk import aws_codebuild as codebuild
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from constructs import Construct

from decision_cdk import BuildSettings, DecisionEndpoint, Release, ReleaseBuild

SETTINGS = ("dev", "prod", "region", "source", "connection")
BUILD_STACK, ENDPOINT_NAME = "RouterBuild", "router"
RELEASE = Path("released/release.json")
LEAST_ACCURACY = 0.9


class BuildStack(Stack):
    def __init__(self, scope: Construct, *, env: Environment, prod: str) -> None:
        super().__init__(scope, BUILD_STACK, env=env)
        key = kms.Key(self, "Key", enable_key_rotation=True)
        ReleaseBuild(self, "Build", readers=[prod], builds=BuildSettings(encryption_key=key))


class Hosting(Stage):
    def __init__(self, scope: Construct, name: str, *, env: Environment, release: Release) -> None:
        super().__init__(scope, name, env=env)
        DecisionEndpoint(
            Stack(self, "Router"), "Endpoint", release=release, endpoint_name=ENDPOINT_NAME
        )


class PipelineStack(Stack):
    def __init__(self, scope: Construct, *, env: Environment, settings: dict[str, str]) -> None:
        super().__init__(scope, "Pipeline", env=env)
        source = pipelines.CodePipelineSource.connection(
            settings["source"], "main", connection_arn=settings["connection"]
        )
        context = [f"--context={key}={value}" for key, value in settings.items()]
        cdk = shlex.join(["npx", "cdk", "--app=.venv/bin/python -m examples.pipeline", *context])
        build = self._build(source, cdk)
        # The file goes from the build into the templates, so every stage hosts the same digest.
        synth = pipelines.ShellStep(
            "Synth",
            input=source,
            additional_inputs={str(RELEASE.parent): build},
            commands=["make setup", f"{cdk} synth --quiet"],
        )
        # CodeBuild's default is Node 18, which the CDK no longer supports.
        node = {"phases": {"install": {"runtime-versions": {"nodejs": 22}}}}
        pipeline = pipelines.CodePipeline(
            self,
            "Pipeline",
            synth=synth,
            cross_account_keys=True,
            code_build_defaults=pipelines.CodeBuildOptions(
                partial_build_spec=codebuild.BuildSpec.from_object(node)
            ),
        )
        # The first deploy has no release yet. The pipeline then adds these stages to itself.
        if RELEASE.exists():
            release = Release.from_file(RELEASE)
            prod = Environment(account=settings["prod"], region=env.region)
            pipeline.add_stage(
                Hosting(self, "Dev", env=env, release=release), post=[self._gate(source)]
            )
            pipeline.add_stage(Hosting(self, "Prod", env=prod, release=release))

    def _build(self, source: pipelines.CodePipelineSource, cdk: str) -> pipelines.CodeBuildStep:
        roles = [
            self.format_arn(service="iam", region="", resource=f"role/cdk-*-{name}-role-*")
            for name in ("deploy", "file-publishing")
        ]
        stack = self.format_arn(service="cloudformation", resource=f"stack/{BUILD_STACK}/*")
        bucket = f"arn:{self.partition}:s3:::{BUILD_STACK.lower()}-*"
        reading = ["DescribeStacks", "GetTemplate", "ListStackResources"]
        return pipelines.CodeBuildStep(
            "Release",
            input=source,
            commands=[
                "make setup",
                f"{cdk} deploy {BUILD_STACK} --require-approval=never",
                f".venv/bin/decisions release {BUILD_STACK} --out {RELEASE}",
            ],
            primary_output_directory=str(RELEASE.parent),
            timeout=Duration.hours(2),
            role_policy_statements=[
                iam.PolicyStatement(actions=["sts:AssumeRole"], resources=roles),
                iam.PolicyStatement(
                    actions=[f"cloudformation:{name}" for name in reading], resources=[stack]
                ),
                iam.PolicyStatement(actions=["s3:GetObject", "s3:ListBucket"], resources=[bucket]),
            ],
        )

    def _gate(self, source: pipelines.CodePipelineSource) -> pipelines.CodeBuildStep:
        endpoint = self.format_arn(service="sagemaker", resource=f"endpoint/{ENDPOINT_NAME}")
        return pipelines.CodeBuildStep(
            "Evaluate",
            input=source,
            commands=[
                "make setup",
                f".venv/bin/decisions evaluate tickets.csv --questions questions.json "
                f"--endpoint {ENDPOINT_NAME} --out runs/gate --min-accuracy {LEAST_ACCURACY}",
            ],
            role_policy_statements=[
                iam.PolicyStatement(actions=["sagemaker:InvokeEndpoint"], resources=[endpoint])
            ],
        )


def add_stacks(app: App) -> None:
    settings = {key: str(app.node.get_context(key)) for key in SETTINGS}
    dev = Environment(account=settings["dev"], region=settings["region"])
    BuildStack(app, env=dev, prod=settings["prod"])
    PipelineStack(app, env=dev, settings=settings)


if __name__ == "__main__":
    add_stacks(app := App())
    app.synth()
