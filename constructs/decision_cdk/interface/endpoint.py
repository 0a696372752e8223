"""What every endpoint offers, whether this app deploys it or only calls it."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Protocol, Self, TypeVar

import jsii
from aws_cdk import Annotations, Arn, ArnComponents, ArnFormat, Resource, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sagemaker as sagemaker
from aws_cdk.interfaces.aws_sagemaker import EndpointReference, IEndpointRef
from constructs import Construct

from decision_cdk._deploy.packaging import gather, write_source
from decision_cdk._deploy.sharing import once_per_stack
from decision_cdk._validation import InvalidProps, Problems, is_known
from decision_cdk.interface.metrics import EndpointMetrics, EndpointMode

E = TypeVar("E", bound="Endpoint", covariant=True)

#: Never changes: SageMaker refuses to rename a variant that scales.
VARIANT_NAME = "AllTraffic"

_NAME_PATTERN = r"[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
_ARN_PATTERN = r"arn:[^:]+:sagemaker:[^:]+:[^:]+:endpoint/[^/]+"
_IN_THIS_STACK = ArnComponents(service="sagemaker", resource="endpoint")
OwnFunction = lambda_.Function | lambda_.SingletonFunction

_OLDEST_PYTHON = (3, 11)
_LAYER_ID = "DecisionClientLayer"


def check_endpoint_name(problems: Problems, endpoint_name: str | None) -> None:
    problems.check_pattern(
        "endpoint_name",
        endpoint_name,
        _NAME_PATTERN,
        "use 1 to 63 letters, digits and hyphens, with no hyphen at either end",
    )


class _Importable(Protocol[E]):
    @staticmethod
    def _import_as() -> type[E]: ...


class CallStorage(Protocol):
    """Where an asynchronous endpoint's callers put requests and find results."""

    input_uri: str

    def grant_call(self, grantee: iam.IGrantable) -> iam.Grant: ...


@jsii.implements(sagemaker.IEndpoint, IEndpointRef)
class Endpoint(EndpointMetrics):
    """Grants and metrics for a SageMaker endpoint. The `from_*` methods import an existing one."""

    async_storage: CallStorage | None = None
    _questions: Mapping[str, object] | None = None

    @staticmethod
    def _import_as() -> type["Endpoint"]:
        """The class that the `from_*` methods return."""
        return Endpoint

    @classmethod
    def from_endpoint_name(
        cls: type[_Importable[E]],
        scope: Construct,
        construct_id: str,
        endpoint_name: str,
        *,
        variant_name: str = VARIANT_NAME,
        mode: EndpointMode = EndpointMode.REAL_TIME,
    ) -> E:
        """An endpoint in the account and region of the stack."""
        problems = Problems()
        problems.check_type("mode", mode, EndpointMode, "EndpointMode.ASYNCHRONOUS")
        check_endpoint_name(problems, endpoint_name)
        problems.raise_if_any(construct_id)
        return cls._import_as()(scope, construct_id)._identify(endpoint_name, mode, variant_name)

    @classmethod
    def from_endpoint_arn(
        cls: type[_Importable[E]],
        scope: Construct,
        construct_id: str,
        endpoint_arn: str,
        *,
        variant_name: str = VARIANT_NAME,
        mode: EndpointMode = EndpointMode.REAL_TIME,
    ) -> E:
        """An endpoint anywhere. Metrics need the name's true case, which an ARN may have lost."""
        problems, arn = Problems(), endpoint_arn
        problems.check_type("mode", mode, EndpointMode, "EndpointMode.ASYNCHRONOUS")
        # An ARN that is one whole token cannot be checked.
        if (is_known(arn) or arn.startswith("arn:")) and not re.fullmatch(_ARN_PATTERN, arn):
            problems.add(
                f"endpoint_arn ({arn!r}) is not valid; "
                "write it like arn:aws:sagemaker:REGION:ACCOUNT:endpoint/NAME"
            )
        problems.raise_if_any(construct_id)
        parts = Arn.split(arn, ArnFormat.SLASH_RESOURCE_NAME)
        endpoint = cls._import_as()(scope, construct_id, account=parts.account, region=parts.region)
        return endpoint._identify(str(parts.resource_name), mode, variant_name, parts)

    def _identify(
        self,
        name: str,
        mode: EndpointMode,
        variant_name: str = VARIANT_NAME,
        arn: ArnComponents = _IN_THIS_STACK,
    ) -> Self:
        self._name_for_callers = self.physical_name = name
        self.variant_name = variant_name
        self.mode = mode
        self._region = arn.region if is_known(arn.region) else None
        self._account = arn.account if is_known(arn.account) else None
        # Built from the name, not a Ref, so that even the endpoint's own role can be a caller.
        self._arn_prefix = self.stack.format_arn(
            partition=arn.partition,
            service="sagemaker",
            region=arn.region,
            account=arn.account,
            resource="endpoint",
        ).removesuffix("endpoint")
        return self

    @property
    def endpoint_name(self) -> str:
        """For callers. A resource that uses it waits until the endpoint is in service."""
        return self._name_for_callers

    @property
    def endpoint_arn(self) -> str:
        return f"{self._arn_prefix}endpoint/{self.physical_name}"

    @property
    def endpoint_ref(self) -> EndpointReference:
        return EndpointReference(endpoint_arn=self.endpoint_arn)

    @property
    def openai_base_url(self) -> str:
        """The `base_url` for OpenAI's SDKs. SageMaker routes only chat completions under it."""
        self._require_openai_route()
        path = f"endpoints/{self.endpoint_name}"
        if self.mode is EndpointMode.COMPONENT:
            path += f"/inference-components/{self.physical_name}"
        return (
            f"https://runtime.sagemaker.{self.env.region}.{self.stack.url_suffix}/{path}/openai/v1"
        )

    def grant_invoke(self, grantee: iam.IGrantable) -> iam.Grant:
        """Allow InvokeEndpoint, which covers streamed replies, and what else the mode needs.

        SageMaker takes no calls from another account, so a grantee there gets only a warning.
        """
        if refused := refuse_other_account(self, self.env.account, grantee):
            return refused
        kinds, actions = ["endpoint"], ["sagemaker:InvokeEndpoint"]
        if self.mode is EndpointMode.COMPONENT:
            kinds.append("inference-component")
        elif self.mode is EndpointMode.ASYNCHRONOUS:
            # The client learns the mode from SageMaker's refusal of a plain call.
            actions.append("sagemaker:InvokeEndpointAsync")
        # IAM is case-sensitive, and SageMaker has been seen to lower-case the name in ARNs.
        name = self.physical_name
        names = dict.fromkeys([name, name.lower() if is_known(name) else name])
        arns = [f"{self._arn_prefix}{kind}/{each}" for kind in kinds for each in names]
        grant = iam.Grant.add_to_principal(grantee=grantee, actions=actions, resource_arns=arns)
        storage = self.async_storage
        return grant.combine(storage.grant_call(grantee)) if storage else grant

    def add_client_to(self, function: OwnFunction, *, variable: str = "DECISION_ENDPOINT") -> None:
        """Give a Python function `decision_client` as a layer, `grant_invoke` and the name.

        :param variable: The environment variable for the name. `<variable>_REGION` holds the
            region, and `<variable>_ASYNC_INPUT` an asynchronous endpoint's `async_input`. With
            `questions=`, `<variable>_QUESTIONS` is the path of that file, for `load_questions`.
        """
        self._add_client_to(function, variable)
        if self._questions:
            path = _add_questions_layer(function, self.node.addr, self._questions)
            function.add_environment(f"{variable}_QUESTIONS", path)

    def _add_client_to(self, function: OwnFunction, variable: str) -> None:
        problems = Problems()
        _check_function(problems, function)
        if problems.check_known("variable", variable, "plain text"):
            fix = "use a letter, then letters, digits and underscores"
            problems.check_pattern("variable", variable, r"[A-Za-z][A-Za-z0-9_]+", fix)
        problems.raise_if_any(self.node.path)
        check_same_account(problems, self, function)
        marker = f"DecisionVariable-{variable}"
        if function.node.try_find_child(marker):
            problems.add(
                f"variable ({variable!r}) already names an endpoint in {function.node.path}; "
                "give each endpoint its own, like variable='SPAM_ENDPOINT'"
            )
        problems.raise_if_any(self.node.path)

        Construct(function, marker)
        _add_layer(function, _LAYER_ID, _layer)
        self.grant_invoke(function.grant_principal)  # its role, where cdk-nag looks for reasons
        # A stack cannot import a value from another region.
        is_remote = differ(self.env.region, Stack.of(function).region)
        function.add_environment(variable, self.physical_name if is_remote else self.endpoint_name)
        function.add_environment(f"{variable}_REGION", self.env.region)
        if self.async_storage:
            function.add_environment(f"{variable}_ASYNC_INPUT", self.async_storage.input_uri)

    def _require_openai_route(self) -> None:
        if self.mode is EndpointMode.ASYNCHRONOUS:
            raise InvalidProps(
                f"{self.node.path}: SageMaker's OpenAI route does not serve an asynchronous "
                "endpoint; use grant_invoke and InvokeEndpointAsync"
            )
        if self.mode is EndpointMode.SERVERLESS:
            raise InvalidProps(
                f"{self.node.path}: AWS documents its OpenAI route only for endpoints with "
                "instances; use grant_invoke and InvokeEndpoint"
            )

    def grant_invoke_openai(self, grantee: iam.IGrantable) -> iam.Grant:
        """Allow calls to `openai_base_url`, which carry a bearer token in place of a signature."""
        self._require_openai_route()
        if refused := refuse_other_account(self, self.env.account, grantee):
            return refused
        # This action has no resource to name. By itself it opens no endpoint.
        bearer = iam.Grant.add_to_principal(
            grantee=grantee, actions=["sagemaker:CallWithBearerToken"], resource_arns=["*"]
        )
        return self.grant_invoke(grantee).combine(bearer)


def differ(one: str | None, other: str | None) -> bool:
    """Whether two accounts or regions differ. False if either is known only at deploy time."""
    return all(each and is_known(each) for each in (one, other)) and one != other


def check_same_account(problems: Problems, endpoint: Resource, caller: Construct) -> None:
    if differ(endpoint.env.account, theirs := Stack.of(caller).account):
        problems.add(
            f"the endpoint is in account {endpoint.env.account}, and SageMaker takes no calls from "
            f"{theirs}; call it from a stack of its own account, or through a DecisionApi there"
        )


def refuse_other_account(
    resource: Construct, account: str, grantee: iam.IGrantable
) -> iam.Grant | None:
    """If the grantee is in another account, warn and return a grant that allows nothing."""
    theirs = grantee.grant_principal.principal_account
    if not differ(account, theirs):
        return None
    who = grantee.node.path if isinstance(grantee, Construct) else "The grantee"
    Annotations.of(resource).add_warning_v2(
        "decision-endpoints:other-account",
        f"{who} is in account {theirs} and was granted nothing, because only roles of account "
        f"{account} can make this call. Create a role in {account} that the caller may assume, "
        "and pass that role to grant_invoke. Or give the caller a key to a DecisionApi.",
    )
    return iam.Grant.drop(grantee, "a call from another account")


def _check_function(problems: Problems, function: object) -> None:
    if not isinstance(function, OwnFunction):
        problems.add(
            "function must be a lambda_.Function that this app defines, since an imported one "
            "cannot be given a layer; use grant_invoke for anything else"
        )
        return
    runtime = function.runtime.name
    version = re.fullmatch(r"python(\d+)\.(\d+)", runtime)
    if not version or tuple(map(int, version.groups())) < _OLDEST_PYTHON:
        problems.add(
            f"{function.node.path} has the runtime {runtime}, and the layer needs Python 3.11 or "
            "later in a zip package; change the runtime, or use grant_invoke and endpoint_name"
        )


def _add_layer(
    function: OwnFunction, construct_id: str, create: Callable[[Stack, str], lambda_.LayerVersion]
) -> None:
    # Lambda refuses the same layer twice, and a function may call several endpoints.
    if function.node.try_find_child(construct_id) is None:
        Construct(function, construct_id)
        function.add_layers(once_per_stack(function, construct_id, create))


def _layer(stack: Stack, construct_id: str) -> lambda_.LayerVersion:
    """`decision_client` is plain Python, so its layer needs no build."""
    return lambda_.LayerVersion(
        stack,
        construct_id,
        description="decision_client, the Python client of decision endpoints",
        license="Apache-2.0",
        code=lambda_.Code.from_asset(gather(stack, "decision_client", under="python")),
    )


def _add_questions_layer(function: OwnFunction, name: str, questions: Mapping[str, object]) -> str:
    """A layer, because a function's variables hold 4 KB in all. Returns the file's path in it."""
    construct_id, file = f"DecisionQuestions{name[-8:]}", f"decision-questions/{name[-8:]}.json"

    def layer(stack: Stack, construct_id: str) -> lambda_.LayerVersion:
        code = lambda_.Code.from_asset(
            write_source(stack, construct_id, file, json.dumps(questions))
        )
        description = "The questions that callers ask of a decision endpoint"
        return lambda_.LayerVersion(stack, construct_id, description=description, code=code)

    _add_layer(function, construct_id, layer)
    return f"/opt/{file}"
