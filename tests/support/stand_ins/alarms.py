"""Checks CloudWatch alarms, and stores them in ministack, whose own refuse metric math."""

from tests.support.stand_ins.api_model import check_request
from tests.support.stand_ins.resources import Created, Props, Resources

ALARM_ARN = "arn:aws:cloudwatch:us-east-1:000000000000:alarm"


class Alarms(Resources):
    kind = "AWS::CloudWatch::Alarm"
    name_property = "AlarmName"

    def put(self, name: str, props: Props) -> Created:
        check_request("cloudwatch", "PutMetricAlarm", props | {"AlarmName": name})
        # Only CloudFormation itself may set its tags.
        tags = [tag for tag in props.get("Tags", []) if not tag["Key"].startswith("aws:")]
        self.cloud.client("cloudwatch").put_metric_alarm(
            **props | {"AlarmName": name, "Tags": tags}
        )
        return name, {"Arn": f"{ALARM_ARN}:{name}"}

    def remove(self, name: str) -> None:
        self.cloud.client("cloudwatch").delete_alarms(AlarmNames=[name])
        super().remove(name)
