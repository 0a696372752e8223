"""Stand-ins for SageMaker's Models and EndpointConfigs, which hold rules but run nothing."""

import re

from tests.support.stand_ins import serverless
from tests.support.stand_ins.api_model import Refused, check_request
from tests.support.stand_ins.permissions import require
from tests.support.stand_ins.resources import Created, Props, Resources
from tests.support.stand_ins.volumes import has_local_disk

ARN = "arn:aws:sagemaker:us-east-1:000000000000"
DOCKER_MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"
_IMAGE = re.compile(r"(\d{12})\.dkr\.ecr\.us-east-1\.amazonaws\.com/([^@]+)@(sha256:[0-9a-f]{64})")


def instance_types(variant: Props) -> list[str]:
    pools = sorted(variant.get("InstancePools", []), key=lambda pool: pool["Priority"])
    return [pool["InstanceType"] for pool in pools] or [variant["InstanceType"]]


def variants_of(config: Props) -> list[Props]:
    return [*config["ProductionVariants"], *config.get("ShadowProductionVariants", [])]


def _data_uri(container: Props) -> str:
    return container.get("ModelDataUrl") or container["ModelDataSource"]["S3DataSource"]["S3Uri"]


class Models(Resources):
    kind = "AWS::SageMaker::Model"
    name_property = "ModelName"
    immutable = True

    def put(self, name: str, props: Props) -> Created:
        check_request("sagemaker", "CreateModel", props | {"ModelName": name})
        self.check_access(props)
        return f"{ARN}:model/{name}", {"ModelName": name}

    def check_access(self, model: Props) -> None:
        """SageMaker needs the weights and the image at creation, and for every new instance."""
        container, role = model["PrimaryContainer"], model["ExecutionRoleArn"]
        self._check_data(container, role)
        self._check_image(container["Image"], role)

    def describe_model(self, request: Props) -> Props:
        name = request["ModelName"]
        model = {key: value for key, value in self.find(name).items() if key != "Tags"}
        return model | {"ModelName": name, "ModelArn": f"{ARN}:model/{name}", "CreationTime": 0}

    def data_bytes(self, name: str) -> int:
        uri = _data_uri(self.find(name)["PrimaryContainer"])
        bucket, prefix = uri.removeprefix("s3://").split("/", 1)
        listing = self.cloud.client("s3").list_objects_v2(Bucket=bucket, Prefix=prefix)
        return sum(item["Size"] for item in listing.get("Contents", []))

    def _check_data(self, container: Props, role: str) -> None:
        archive, uri = "ModelDataUrl" in container, _data_uri(container)
        bucket, prefix = uri.removeprefix("s3://").split("/", 1)
        listing = self.cloud.client("s3").list_objects_v2(Bucket=bucket, Prefix=prefix)
        keys = [item["Key"] for item in listing.get("Contents", [])]
        if not (prefix in keys if archive else keys and uri.endswith("/")):
            raise Refused(f"Could not find model data at {uri}")
        if not archive:
            require(self.cloud.client, role, "s3:ListBucket", f"arn:aws:s3:::{bucket}")
        for key in keys:
            require(self.cloud.client, role, "s3:GetObject", f"arn:aws:s3:::{bucket}/{key}")

    def _check_image(self, uri: str, role: str) -> None:
        if not (parts := _IMAGE.fullmatch(uri)):
            raise Refused(f"{uri} is not a private ECR image of this region, by digest")
        account, repository, digest = parts.groups()
        # The emulator's ECR has a single registry, which holds AWS's images too.
        images = self.cloud.client("ecr").batch_get_image(
            repositoryName=repository, imageIds=[{"imageDigest": digest}]
        )["images"]
        if [image["imageManifestMediaType"] for image in images] != [DOCKER_MANIFEST]:
            raise Refused(f"Requested image {uri} not found, or not a Docker v2 manifest")
        require(self.cloud.client, role, "ecr:GetAuthorizationToken", "*")
        for action in ("BatchGetImage", "GetDownloadUrlForLayer", "BatchCheckLayerAvailability"):
            arn = f"arn:aws:ecr:us-east-1:{account}:repository/{repository}"
            require(self.cloud.client, role, f"ecr:{action}", arn)


class Configs(Resources):
    kind = "AWS::SageMaker::EndpointConfig"
    name_property = "EndpointConfigName"
    immutable = True

    def put(self, name: str, props: Props) -> Created:
        check_request("sagemaker", "CreateEndpointConfig", props | {"EndpointConfigName": name})
        variant, *others = variants_of(props)
        if others and (
            "AsyncInferenceConfig" in props
            or any("ModelName" not in v or "ServerlessConfig" in v for v in (variant, *others))
        ):
            raise Refused("Only a real-time endpoint with instances can have a second variant")
        if "ShadowProductionVariants" in props and len(others) != 1:
            raise Refused("A shadow needs exactly one production and one shadow variant")
        if "ServerlessConfig" in variant:
            serverless.check_config(props, self.cloud.models.find(variant["ModelName"]))
        else:
            for each in (variant, *others):
                self._check_instances(props, each)
        return f"{ARN}:endpoint-config/{name}", {"EndpointConfigName": name}

    def _check_instances(self, props: Props, variant: Props) -> None:
        if ("InstanceType" in variant) == ("InstancePools" in variant):
            raise Refused("Give either InstanceType or InstancePools")
        if any(map(has_local_disk, instance_types(variant))) and (
            "VolumeSizeInGB" in variant or "KmsKeyId" in props
        ):
            raise Refused("A type with a local disk takes no VolumeSizeInGB and no KmsKeyId")
        if "AsyncInferenceConfig" in props and "DataCaptureConfig" in props:
            raise Refused("An asynchronous endpoint does not support data capture")
        if "ModelName" in variant:
            self.cloud.models.find(variant["ModelName"])
            if props.get("EnableNetworkIsolation") or "VpcConfig" in props:
                raise Refused("Network settings are accepted only with inference components")
        elif "ExecutionRoleArn" not in props:
            raise Refused("A config for inference components needs an ExecutionRoleArn")

    def remove(self, name: str) -> None:
        live = self.cloud.endpoints.items.values()
        if any(endpoint["EndpointConfigName"] == name for endpoint in live):
            # SageMaker would comply, and the endpoint could then no longer scale or be updated.
            raise Refused(f"You must not delete {name}, which a live endpoint uses")
        super().remove(name)

    def describe_endpoint_config(self, request: Props) -> Props:
        name = request["EndpointConfigName"]
        config = {key: value for key, value in self.find(name).items() if key != "Tags"}
        return config | {
            "EndpointConfigName": name,
            "EndpointConfigArn": f"{ARN}:endpoint-config/{name}",
            "CreationTime": 0,
        }
