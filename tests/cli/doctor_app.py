"""An app with every mode, each on an instance type of its own, for `decisions doctor` to size."""

from aws_cdk import App, NestedStack, Stack, Stage
from aws_cdk.aws_applicationautoscaling import Schedule

from decision_cdk import (
    Asynchronous,
    DecisionBatch,
    DecisionEndpoint,
    Deployment,
    Scaling,
    ScalingSchedule,
)

app = App()
stack = Stack(app, "Modes")
peak = ScalingSchedule(
    schedule=Schedule.cron(hour="8", minute="0"), max_instances=int(app.node.get_context("peak"))
)
for name, props in {
    "Plain": {},
    "Fixed": {"instance_type": "ml.c6i.4xlarge", "scaling": Scaling.fixed(3)},
    "Scheduled": {"instance_type": "ml.c6i.12xlarge", "scaling": Scaling(schedules=[peak])},
    "Rolling": {
        "instance_type": "ml.c6i.16xlarge",
        "scaling": Scaling(min_instances=4, max_instances=8),
        "deployment": Deployment.rolling(percent=25),
    },
    "Component": {
        "instance_type": "ml.c7i.4xlarge",
        "scaling": Scaling(min_instances=0, max_instances=5),
    },
    "Pool": {
        "instance_type": ["ml.g6e.xlarge", "ml.g6.xlarge"],
        "scaling": Scaling(max_instances=4),
    },
}.items():
    DecisionEndpoint(stack, name, **props)
DecisionBatch(stack, "Batch", instance_type="ml.c7i.8xlarge")
DecisionEndpoint(NestedStack(stack, "Nested"), "Gpu", instance_type="ml.g6e.xlarge")
DecisionEndpoint(
    Stack(Stage(app, "Prod"), "Staged"),
    "Queue",
    instance_type="ml.c7g.4xlarge",
    asynchronous=Asynchronous(),
    scaling=Scaling(min_instances=0, max_instances=6),
)
app.synth()
