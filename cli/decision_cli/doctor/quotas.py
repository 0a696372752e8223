"""Reads Service Quotas, and writes the command that asks for more."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from decision_cli.app.account import Account
from decision_cli.doctor.findings import Finding, Status
from decision_client import EndpointError
from decision_client.connections.failures import aws_errors

if TYPE_CHECKING:
    from mypy_boto3_service_quotas import ServiceQuotasClient


@dataclass(frozen=True)
class Quota:
    code: str
    value: int


class Quotas:
    """One service's quotas. They are found by name, since no list of their codes is published."""

    def __init__(self, account: Account, service: str, names: Collection[str]) -> None:
        self._account, self._service = account, service
        self._client: ServiceQuotasClient = account.client("service-quotas")
        self.found: dict[str, Quota] = {}
        self._search("list_service_quotas", names)
        # The first list leaves out a quota that has no value of the account's own.
        self._search("list_aws_default_service_quotas", names)

    def check(self, name: str, needed: int, reasoning: str, consequence: str) -> Finding:
        if not (quota := self.found.get(name)):
            detail = (
                f"Service Quotas lists none in {self._account.region}; it may not be offered there"
            )
            return Finding(Status.UNKNOWN, name, detail)
        detail = f"the quota is {quota.value}, and the need is {needed} ({reasoning})"
        if quota.value >= needed:
            return Finding(Status.OK, name, detail)
        detail = f"{detail}. {consequence}"
        which = ["--service-code", self._service, "--quota-code", quota.code]
        if (asked := self._open_request(quota)) is not None:
            # AWS takes no second request while one is open.
            advice = "wait for it" if asked >= needed else f"once it closes, ask for {needed}"
            history = "list-requested-service-quota-change-history-by-quota"
            detail = f"{detail} A request for {asked} is open; {advice}."
            return Finding(
                Status.FIX, name, detail, self._account.aws("service-quotas", history, *which)
            )
        request = ["request-service-quota-increase", *which, "--desired-value", str(needed)]
        return Finding(Status.FIX, name, detail, self._account.aws("service-quotas", *request))

    def _search(self, listing: str, names: Collection[str]) -> None:
        wanted = {name.lower(): name for name in names if name not in self.found}
        page = {"ServiceCode": self._service, "MaxResults": 100}
        while wanted:  # SageMaker has thousands, so stop at the last that is wanted
            with aws_errors(f"servicequotas:{self._client.meta.method_to_api_mapping[listing]}"):
                reply = getattr(self._client, listing)(**page)
            for quota in reply["Quotas"]:
                if "Value" in quota and (name := wanted.pop(quota["QuotaName"].lower(), None)):
                    self.found[name] = Quota(quota["QuotaCode"], int(quota["Value"]))
            if not reply.get("NextToken"):
                return
            page["NextToken"] = reply["NextToken"]

    def _open_request(self, quota: Quota) -> int | None:
        pages = self._client.get_paginator("list_requested_service_quota_change_history_by_quota")
        with suppress(EndpointError), aws_errors("Service Quotas"):  # the finding stands without it
            for page in pages.paginate(ServiceCode=self._service, QuotaCode=quota.code):
                for request in page["RequestedQuotas"]:
                    if request["Status"] in ("PENDING", "CASE_OPENED"):
                        return int(request["DesiredValue"])
        return None
