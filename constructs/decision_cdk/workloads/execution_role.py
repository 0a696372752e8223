"""The role that SageMaker assumes for an endpoint, and the order its policies need."""

import jsii
from aws_cdk import AspectPriority, Aspects, CfnResource, IAspect, Names, Stack
from aws_cdk import aws_iam as iam
from constructs import Construct, IConstruct

from decision_cdk._deploy.sharing import once_per_stack
from decision_cdk._nag import acknowledge_wildcards
from decision_core.names import METRIC_NAMESPACE

# Metrics in log lines should need only the right to log. Ours is here in case they need more.
_NAMESPACES = ["*SageMaker*", "*sagemaker*", METRIC_NAMESPACE]


class ExecutionRole(Construct):
    """A role, ours or the user's, with one policy that holds all that the endpoint needs.

    The policy lives here and not on the role, so a role from another stack causes no cycle.
    """

    def __init__(self, scope: Construct, role: iam.IRole | None, log_group_arn: str) -> None:
        super().__init__(scope, "Role")
        self.role = role or iam.Role(
            self, "Default", assumed_by=iam.ServicePrincipal("sagemaker.amazonaws.com")
        )
        self.policy = iam.Policy(
            self,
            "Policy",
            # The default name is unique only in its stack, and stacks may share a role.
            policy_name=Names.unique_resource_name(self, max_length=128),
            statements=[
                iam.PolicyStatement(
                    actions=[
                        "logs:CreateLogGroup",
                        "logs:CreateLogStream",
                        "logs:DescribeLogStreams",
                        "logs:PutLogEvents",
                    ],
                    resources=[log_group_arn],
                ),
                iam.PolicyStatement(
                    actions=["cloudwatch:PutMetricData"],
                    resources=["*"],
                    conditions={"StringLike": {"cloudwatch:namespace": _NAMESPACES}},
                ),
            ],
        )
        self._order = once_per_stack(self, "DecisionPolicyOrder", _PolicyOrder)
        self._order.attach(self.policy, self.role)
        acknowledge_wildcards(
            self.policy, [log_group_arn], "SageMaker names a log stream after each instance."
        )
        acknowledge_wildcards(
            self.policy, ["*"], "PutMetricData and the ECR login have no resource to name."
        )

    def add_dependent(self, resource: CfnResource) -> None:
        """Make `resource` wait until the role has all its policies.

        CreateModel checks the data and the image at once, and a role's ARN waits for no policy.
        """
        if Stack.of(self.role) is not Stack.of(resource):
            resource.node.add_dependency(self.role)
        self._order.add_dependent(resource, self.role)


@jsii.implements(IAspect)
class _PolicyOrder(Construct):
    """Finds each role's policies in the stack, wherever and whenever they were attached.

    One for the stack: a search for each endpoint made synthesis quadratic.
    """

    def __init__(self, scope: Construct, construct_id: str) -> None:
        super().__init__(scope, construct_id)
        self._dependents: list[tuple[CfnResource, iam.IRole]] = []
        self._unattached: list[tuple[iam.Policy, iam.IRole]] = []
        Aspects.of(self).add(self, priority=AspectPriority.DEFAULT)

    def attach(self, policy: iam.Policy, role: iam.IRole) -> None:
        """Attach it at synthesis, because the report of `Role.customize_roles` copies it then."""
        self._unattached.append((policy, role))

    def add_dependent(self, resource: CfnResource, role: iam.IRole) -> None:
        self._dependents.append((resource, role))

    def visit(self, node: IConstruct) -> None:
        # A role imported as immutable declines, and the policy then stays out of the template.
        for policy, role in self._unattached:
            role.attach_inline_policy(policy)
        self._unattached.clear()
        stack = Stack.of(node)
        held = [(resource, stack.resolve(role.role_name)) for resource, role in self._dependents]
        for other in stack.node.find_all():
            if isinstance(other, iam.CfnPolicy | iam.CfnManagedPolicy):
                roles = other.roles
            elif isinstance(other, iam.CfnRolePolicy):
                roles = [other.role_name]
            else:
                continue
            names = (stack.resolve(roles) or []) if other.stack is stack else []
            for resource, role_name in held:
                if role_name in names:
                    resource.node.add_dependency(other)
