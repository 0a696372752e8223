"""Released import paths. The names themselves live in other rooms."""

from decision_cdk.change_set.facts import describe
from decision_cdk.monitoring.dashboard import EndpointDashboard

__all__ = ["EndpointDashboard", "describe"]
