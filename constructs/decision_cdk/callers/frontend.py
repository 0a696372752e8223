"""Where an API is called: at AWS's host, at the user's domain, through CloudFront or in a VPC."""

from dataclasses import dataclass

from aws_cdk import CfnOutput, Duration, Resource, Stack
from aws_cdk import aws_apigateway as apigateway
from aws_cdk import aws_certificatemanager as acm
from aws_cdk import aws_cloudfront as cloudfront
from aws_cdk import aws_cloudfront_origins as origins
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from aws_cdk import aws_route53 as route53
from aws_cdk import aws_route53_targets as targets
from constructs import Construct

from decision_cdk._nag import acknowledge
from decision_cdk._validation import Problems, is_known
from decision_cdk.interface.endpoint import differ

STAGE = "api"
_HOST = r"([a-z0-9]([a-z0-9-]*[a-z0-9])?\.)+[a-z][a-z0-9-]+"
CERTIFICATE_REGION = "us-east-1"
# API Gateway refuses this header before any setting of an API applies. The relay knows such a
# body by its first bytes. The header stays for gzip and deflate, which API Gateway undoes.
_HIDE_ZSTD = """function handler(event) {
  var headers = event.request.headers, coding = headers["content-encoding"];
  if (coding && coding.value.toLowerCase() === "zstd") delete headers["content-encoding"];
  return event.request;
}"""
_EXPLAINED = {
    "AwsSolutions-CFR1": "A key decides who may call, wherever they are.",
    "AwsSolutions-CFR2": "The API has its own URL too, so a web ACL belongs on its stage.",
    "AwsSolutions-CFR3": "The API has an access log. CloudFront's would hold callers' own text.",
}


@dataclass(frozen=True, kw_only=True)
class Frontend:
    """The props of a `DecisionApi` that say where it is called."""

    cloudfront: bool = False
    """Puts CloudFront in front, which lets in bodies that are compressed with zstd.

    Default: off, and TypeSafe's Python SDK then needs `compression=False`.
    """
    vpc_endpoint: ec2.IVpcEndpoint | None = None
    """The only interface endpoint that can reach the API. Default: the API is public."""
    domain_name: str | None = None
    """Your own host name, which needs a `certificate`. Default: AWS's host."""
    certificate: acm.ICertificate | None = None
    """For `domain_name`, in the stack's region, or us-east-1 with `cloudfront`. Default: none."""
    hosted_zone: route53.IHostedZone | None = None
    """Gets the record for `domain_name`. Default: you add the record."""

    def check(self, problems: Problems, scope: Construct, *, with_iam: bool) -> None:
        problems.check_flag("cloudfront", self.cloudfront)
        if self.cloudfront is True:
            self._check_cloudfront(problems, Stack.of(scope).region, with_iam)
        for prop, importer in {
            "vpc_endpoint": "ec2.InterfaceVpcEndpoint.from_interface_vpc_endpoint_attributes",
            "certificate": "acm.Certificate.from_certificate_arn",
            "hosted_zone": "route53.HostedZone.from_hosted_zone_attributes",
        }.items():
            problems.check_not_text(prop, getattr(self, prop), importer)
        if (name := self.domain_name) is None:
            for prop in ("certificate", "hosted_zone"):
                if getattr(self, prop) is not None:
                    problems.add(f"{prop} has no effect without domain_name; add that")
            return
        problems.check_pattern("domain_name", name, _HOST, "write it like decisions.example.com")
        if self.vpc_endpoint is not None:
            problems.add("domain_name is for a public API; remove it or vpc_endpoint")
        if self.certificate is None:
            home = CERTIFICATE_REGION if self.cloudfront else "the stack's region"
            problems.add(f"domain_name needs a certificate for that name, in {home}")
        elif not isinstance(self.certificate, str):
            self._check_certificate(problems, scope, self.certificate)
        zone = getattr(self.hosted_zone, "zone_name", "").removesuffix(".").lower()
        if zone and is_known(zone) and is_known(name) and not f".{name}".endswith(f".{zone}"):
            problems.add(f"domain_name ({name!r}) is not in hosted_zone ({zone})")

    def _check_cloudfront(self, problems: Problems, region: str, with_iam: bool) -> None:
        if self.vpc_endpoint is not None:
            problems.add("cloudfront is for a public API; remove it or vpc_endpoint")
        if with_iam:
            problems.add(
                "cloudfront changes a request's host, which would break the signatures of "
                "iam_authorization; remove one of them"
            )
        if region.startswith(("cn-", "us-gov-")):
            problems.add(f"cloudfront needs CloudFront Functions, which {region} lacks; remove it")

    def _check_certificate(
        self, problems: Problems, scope: Construct, certificate: acm.ICertificate
    ) -> None:
        # An imported certificate claims the stack's region, but its ARN tells.
        arn = certificate.certificate_arn
        region = arn.split(":")[3] if is_known(arn) and arn.count(":") > 3 else None
        if not self.cloudfront:
            problems.check_region(scope, "certificate", certificate, region)
            return
        if region is None and Resource.is_owned_resource(certificate):
            region = certificate.env.region
        if differ(region, CERTIFICATE_REGION):
            problems.add(
                f"certificate ({certificate.node.path}) is in {region}, and with cloudfront it "
                f"must be in {CERTIFICATE_REGION}; use one there"
            )

    def configuration(self) -> apigateway.EndpointConfiguration:
        if self.vpc_endpoint is None:
            return apigateway.EndpointConfiguration(types=[apigateway.EndpointType.REGIONAL])
        return apigateway.EndpointConfiguration(
            types=[apigateway.EndpointType.PRIVATE], vpc_endpoints=[self.vpc_endpoint]
        )

    def policy(self, *, has_keys: bool) -> iam.PolicyDocument | None:
        if self.vpc_endpoint is None:
            return None

        def statement(effect: iam.Effect, test: str, value: str) -> iam.PolicyStatement:
            return iam.PolicyStatement(
                effect=effect,
                principals=[iam.AnyPrincipal()],
                actions=["execute-api:Invoke"],
                resources=["execute-api:/*"],
                conditions={test: {"aws:SourceVpce": value}},
            )

        ours = self.vpc_endpoint.vpc_endpoint_id
        statements = [statement(iam.Effect.DENY, "StringNotEquals", ours)]
        # Beside IAM authorization, an Allow here would let in every role of the account.
        if has_keys:
            statements.append(statement(iam.Effect.ALLOW, "StringEquals", ours))
        return iam.PolicyDocument(statements=statements)

    def publish(self, scope: Construct, api: apigateway.RestApi, seconds: int) -> str:
        """Adds what stands in front of the API, which replies within `seconds`. Returns the URL."""
        name, certificate = self.domain_name, self.certificate
        target: route53.IAliasRecordTarget
        if self.cloudfront:
            front = _new_distribution(
                scope, api, seconds=seconds, domain_name=name, certificate=certificate
            )
            host, target = front.distribution_domain_name, targets.CloudFrontTarget(front)
        elif name is not None and certificate is not None:
            policy = apigateway.SecurityPolicy.TLS_1_2
            domain = api.add_domain_name(
                "Domain", domain_name=name, certificate=certificate, security_policy=policy
            )
            host, target = domain.domain_name_alias_domain_name, targets.ApiGatewayDomain(domain)
        else:
            # With the VPC endpoint's id in it, the host works with or without private DNS.
            through = f"-{self.vpc_endpoint.vpc_endpoint_id}" if self.vpc_endpoint else ""
            stack = Stack.of(scope)
            host = f"{api.rest_api_id}{through}.execute-api.{stack.region}.{stack.url_suffix}"
            return f"https://{host}/{api.deployment_stage.stage_name}"
        if self.hosted_zone is not None:
            route53.ARecord(
                scope,
                "Record",
                zone=self.hosted_zone,
                record_name=f"{name}.",
                target=route53.RecordTarget.from_alias(target),
            )
        elif name is not None:
            CfnOutput(scope, "DomainTarget", value=host)
        return f"https://{name or host}"


def _new_distribution(
    scope: Construct,
    api: apigateway.RestApi,
    *,
    seconds: int,
    domain_name: str | None,
    certificate: acm.ICertificate | None,
) -> cloudfront.Distribution:
    """CloudFront in front of the API, so that bodies compressed with zstd get through."""
    hide = cloudfront.Function(
        scope,
        "HideZstd",
        code=cloudfront.FunctionCode.from_inline(_HIDE_ZSTD),
        runtime=cloudfront.FunctionRuntime.JS_2_0,
        comment="Lets zstd bodies pass API Gateway",
    )
    on_request = cloudfront.FunctionEventType.VIEWER_REQUEST
    distribution = cloudfront.Distribution(
        scope,
        "Distribution",
        comment="A decision endpoint over HTTPS",
        default_behavior=cloudfront.BehaviorOptions(
            origin=origins.RestApiOrigin(api, read_timeout=Duration.seconds(seconds)),
            allowed_methods=cloudfront.AllowedMethods.ALLOW_ALL,
            # A redirect would hide from a caller that their key had been sent in the clear.
            viewer_protocol_policy=cloudfront.ViewerProtocolPolicy.HTTPS_ONLY,
            cache_policy=cloudfront.CachePolicy.CACHING_DISABLED,
            origin_request_policy=cloudfront.OriginRequestPolicy.ALL_VIEWER_EXCEPT_HOST_HEADER,
            function_associations=[
                cloudfront.FunctionAssociation(function=hide, event_type=on_request)
            ],
        ),
        domain_names=[domain_name] if domain_name else None,
        certificate=certificate,
    )
    for finding, reason in _EXPLAINED.items():
        acknowledge(distribution, finding, reason)
    if certificate is None:
        acknowledge(distribution, "AwsSolutions-CFR4", "AWS sets the TLS versions of its own host.")
    return distribution
