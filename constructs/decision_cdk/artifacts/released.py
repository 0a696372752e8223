"""A release's image and weights, as a stack in one of its regions refers to them."""

from collections.abc import Callable

from aws_cdk import CfnMapping, CfnRule, Fn, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from constructs import Construct

from decision_cdk._deploy.keys import grant_all
from decision_cdk._deploy.sharing import fingerprint, once_per_stack
from decision_cdk._validation import is_known
from decision_cdk.artifacts.base_image import Accelerator, Architecture
from decision_cdk.artifacts.bucket import grant_models
from decision_cdk.artifacts.ecr import grant_pull
from decision_cdk.artifacts.release import Release
from decision_core.provisioning.release import Place

COPY_COMMAND = "decisions release --from FILE --region {} --bucket NAME --repository NAME"


class ReleasedArtifacts(Construct):
    """Serves as both an endpoint's `image` and its `model_artifact`. It adds no resource."""

    def __init__(self, scope: Construct, construct_id: str, *, release: Release) -> None:
        super().__init__(scope, construct_id)
        self.release, file, stack = release, release._file, Stack.of(self)
        self.model = release.models[0]
        self.accelerator = Accelerator(file.image.accelerator)
        self.architecture = Architecture(file.image.architecture)
        self.is_archive = file.weights.key != file.weights.folder
        here = file.place_in(stack.region)
        self._places = [here] if here else file.places
        if not is_known(stack.region):
            self._require_region()
        self.image_uri = f"{self._of_place('Uri', lambda p: p.repository)}@{file.image.digest}"
        self.repository_arn = stack.format_arn(
            service="ecr",
            account=self._of_place("Registry", lambda place: place.registry),
            resource="repository",
            resource_name=self._of_place("Repository", lambda place: place.repository_name),
        )
        name = self._of_place("Bucket", lambda place: place.bucket)
        self.bucket = s3.Bucket.from_bucket_name(self, "Bucket", name)
        self.s3_uri = f"s3://{name}/{file.weights.key}"
        self._key_arn = None
        if any(place.key_arn for place in self._places):
            self._key_arn = self._of_place("Key", _key_or_none)

    @classmethod
    def shared(cls, scope: Construct, release: Release) -> "ReleasedArtifacts":
        construct_id = f"DecisionRelease{fingerprint(scope, release._as_text())}"
        return once_per_stack(scope, construct_id, lambda s, name: cls(s, name, release=release))

    def grant_pull(self, grantee: iam.IGrantable) -> iam.Grant:
        return grant_pull(grantee, self.repository_arn)

    def grant_read(self, grantee: iam.IGrantable) -> iam.Grant:
        grant = grant_models(self.bucket, grantee)
        if self._key_arn is None:
            return grant
        decrypt = iam.PolicyStatement(actions=["kms:Decrypt"], resources=[self._key_arn])
        return grant.combine(grant_all(grantee, decrypt))

    def _of_place(self, name: str, value: Callable[[Place], str]) -> str:
        """The value for the stack's region. With a mapping, one template serves them all."""
        if len(self._places) == 1:
            return value(self._places[0])
        # Named after the places alone, so that a new release in them changes no policy.
        places = fingerprint(self, [vars(place) for place in self._places])
        mapping = once_per_stack(self, f"DecisionPlaces{places}", CfnMapping)
        for place in self._places:
            mapping.set_value(place.region, name, value(place))
        return mapping.find_in_map(Stack.of(self).region, name)

    def _require_region(self) -> None:
        stack, regions = Stack.of(self), self.release.regions
        rule_id = f"DecisionReleaseIn{fingerprint(self, regions)}"
        if stack.node.try_find_child(rule_id) is None:
            CfnRule(stack, rule_id).add_assertion(
                Fn.condition_contains(regions, stack.region),
                f"The release is kept only in {', '.join(regions)}. Deploy there, or copy it with: "
                + COPY_COMMAND.format("REGION"),
            )


def _key_or_none(place: Place) -> str:
    """A mapping needs a value for each region, so one without a key gets a dummy ARN."""
    return place.key_arn or f"arn:aws:kms:{place.region}:{place.registry}:key/none"
