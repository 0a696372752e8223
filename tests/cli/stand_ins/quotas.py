"""Service Quotas, and the part of SageMaker that lists what is running."""

from tests.cli.stand_ins.json_services import AwsError


class QuotasAndEndpoints:
    def __init__(self):
        self.reset()

    def reset(self):
        self.applied, self.defaults, self.requests, self.denied = {}, {}, [], set()
        self.endpoints, self.concurrency = {}, {}

    @staticmethod
    def code(name):
        return "L-" + "".join(filter(str.isalnum, name))

    def run(self, name, counts, status="InService"):
        """Several types make a pool."""
        self.endpoints[name] = counts, status

    def run_serverless(self, name, concurrency):
        self.run(name, {})
        self.concurrency[name] = concurrency

    def list_service_quotas(self, **request):
        return self._page(self.applied, **request)

    def list_aws_default_service_quotas(self, **request):
        return self._page(self.defaults, **request)

    def _page(self, values, ServiceCode, MaxResults, NextToken="0"):
        others = {f"another {number}": 0 for number in range(MaxResults)}
        quotas = [
            {"QuotaName": name, "QuotaCode": self.code(name), "Value": float(value)}
            for name, value in (others | values).items()
            if name in others or ("builds" in name) == (ServiceCode == "codebuild")
        ]
        end = int(NextToken) + MaxResults
        return {
            "Quotas": quotas[int(NextToken) : end],
            "NextToken": str(end) if quotas[end:] else None,
        }

    def list_requested_service_quota_change_history_by_quota(self, ServiceCode, QuotaCode):
        return {"RequestedQuotas": [r for r in self.requests if r["QuotaCode"] == QuotaCode]}

    def list_endpoints(self, **_page):
        listed = self.endpoints.items()
        return {
            "Endpoints": [
                {"EndpointName": name, "EndpointStatus": status} for name, (_, status) in listed
            ]
        }

    def describe_endpoint(self, EndpointName):
        counts, status = self.endpoints[EndpointName]
        if status == "Deleting":
            raise AwsError("ValidationException", "Could not find endpoint")
        variant = {"VariantName": "v", "CurrentInstanceCount": sum(counts.values())}
        if most := self.concurrency.get(EndpointName):
            sizes = {"MemorySizeInMB": 2048, "MaxConcurrency": most}
            variant = {"VariantName": "v", "CurrentServerlessConfig": sizes}
        if len(counts) > 1:
            variant["InstancePools"] = [
                {"InstanceType": k, "CurrentInstanceCount": n} for k, n in counts.items()
            ]
        variants = {} if status == "Creating" else {"ProductionVariants": [variant]}
        return {"EndpointConfigName": EndpointName, **variants}

    def describe_endpoint_config(self, EndpointConfigName):
        counts, status = self.endpoints[EndpointConfigName]
        [(kind, count)] = counts.items()
        initial = count if status == "Creating" else 1
        return {
            "ProductionVariants": [
                {"VariantName": "v", "InstanceType": kind, "InitialInstanceCount": initial}
            ]
        }
