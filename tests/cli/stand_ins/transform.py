"""Batch Transform as AWS documents it, on a real S3 and a real runtime.

A job advances by one input file each time that it is described, so no test waits on a clock.
"""

import json

from decision_client.connections.s3 import S3Path
from tests.cli.stand_ins.json_services import AwsError
from tests.support.servers import Caller


class Transform:
    def __init__(self, s3, runtime_url):
        self._s3, self._runtime = s3, Caller(runtime_url)
        self.reset()

    def reset(self):
        self.models, self.jobs, self.denied, self.log = {}, {}, set(), []
        self.records, self._pending = [], {}
        self.quota = 4
        self.failure = lambda _file: None
        self.tamper = lambda _file, answers: answers

    def describe_model(self, ModelName):
        if ModelName not in self.models:
            raise AwsError("ValidationException", f'Could not find model "{ModelName}".')
        return {"ModelArn": f"arn:aws:sagemaker:us-east-1:000000000000:model/{ModelName}"}

    def list_tags(self, ResourceArn):
        tags = self.models[ResourceArn.rpartition("/")[2]]
        return {"Tags": [{"Key": key, "Value": value} for key, value in tags.items()]}

    def create_transform_job(self, **job):
        self.describe_model(job["ModelName"])
        if job["TransformResources"]["InstanceCount"] > self.quota:
            raise AwsError("ResourceLimitExceeded", f"The service limit is {self.quota} Instances.")
        if any(tag["Key"].startswith("aws:") for tag in job.get("Tags", ())):
            raise AwsError("ValidationException", "Tags may not start with aws:")
        asked = self._runtime.send("GET", "/execution-parameters").json
        if (
            job.get("MaxConcurrentTransforms", asked["MaxConcurrentTransforms"])
            * job["MaxPayloadInMB"]
            > 100
        ):
            raise AwsError("ValidationException", "Concurrency times payload is over 100 MB")
        source = job["TransformInput"]["DataSource"]["S3DataSource"]
        assert source["S3DataType"] == "ManifestFile"
        head, *names = json.loads(S3Path.parse(source["S3Uri"]).read(self._s3))
        name = job["TransformJobName"]
        self._pending[name] = [(head["prefix"], file) for file in names]
        self.jobs[name] = job | {"TransformJobStatus": "InProgress"}
        return {"TransformJobArn": f"arn:aws:sagemaker:us-east-1:000000000000:transform-job/{name}"}

    def describe_transform_job(self, TransformJobName):
        if not (job := self.jobs.get(TransformJobName)):
            raise AwsError("ValidationException", "Could not find requested job with name")
        pending = self._pending.get(TransformJobName)
        if job["TransformJobStatus"] == "Stopping":
            job["TransformJobStatus"] = "Stopped"
        elif job["TransformJobStatus"] == "InProgress":
            if reason := self.failure(pending[0][1]) or self._transform(job, *pending.pop(0)):
                job |= {"TransformJobStatus": "Failed", "FailureReason": reason}
            elif not pending:
                job["TransformJobStatus"] = "Completed"
        return job

    def stop_transform_job(self, TransformJobName):
        self.jobs[TransformJobName]["TransformJobStatus"] = "Stopping"
        return {}

    def filter_log_events(self, logStreamNamePrefix, **_filters):
        assert logStreamNamePrefix.removesuffix("/") in self.jobs
        return {"events": [{"message": message} for message in self.log]}

    def _transform(self, job, prefix, file):
        reading, writing = job["TransformInput"], job["TransformOutput"]
        content, answers = S3Path.parse(prefix + file).read(self._s3), []
        by_line = (job["BatchStrategy"], reading.get("SplitType")) == ("SingleRecord", "Line")
        for record in content.removesuffix(b"\n").split(b"\n") if by_line else [content]:
            if len(record) + 1 > job["MaxPayloadInMB"] * 1_000_000:
                return "ClientError: Too much data for max payload size"
            self.records.append(record)
            headers = {"Content-Type": reading["ContentType"], "Accept": writing["Accept"]}
            reply = self._runtime.send("POST", "/invocations", record + b"\n", headers)
            if reply.status != 200:
                return "ClientError: See job logs for more information"
            answers.append(reply.content + b"\n" * (writing.get("AssembleWith") == "Line"))
        output = S3Path.parse(writing["S3OutputPath"]) / f"{file}.out"
        output.write(self._s3, b"".join(self.tamper(file, answers)))
        return None
