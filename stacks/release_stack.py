"""One build with no endpoint, set up from context."""

from constructs import Construct

from decision_cdk import Accelerator, BuildSettings, ReleaseBuild
from stacks.context import KEYS, Context
from stacks.context_stack import ContextStack
from stacks.guard import add_guard
from stacks.models import fallback_from_context, instance_types, model_from_context

# With every key that starts with one of these.
_OF_A_BUILD = (
    *("archive", "base_image", "bucket", "encryption_key_arn", "fallback", "instance_type"),
    *("keep_artifacts", "model", "permissions_boundary", "readers", "repository", "tags"),
)
_OF_HOSTING = ("fallback_calibration", "fallback_percent", "fallback_when_unsure")


class ReleaseStack(ContextStack):
    def __init__(
        self, scope: Construct, construct_id: str, *, accelerator: Accelerator, context: Context
    ) -> None:
        description = "The image and the weights of a llama.cpp decision endpoint"
        super().__init__(scope, construct_id, description=description)
        unused = [key for key in KEYS if key in _OF_HOSTING or not key.startswith(_OF_A_BUILD)]
        self._warn_unused(context, unused, "which has no endpoint")
        model, fallback = model_from_context(self, context), fallback_from_context(self, context)
        models = [model, fallback] if fallback else [model]
        self.build = ReleaseBuild(
            self,
            "Build",
            model=model,
            fallback=fallback,
            instance_type=instance_types(context, construct_id, accelerator, models),
            readers=context.texts("readers") or (),
            archive=context.flag("archive"),
            bucket=self._bucket(context, "bucket", "Bucket"),
            repository=self._repository(context),
            base_image_uri=context.text("base_image_uri"),
            base_image_refresh=context.text("base_image_refresh"),
            builds=BuildSettings(
                encryption_key=self._key(context), permissions_boundary=self._boundary(context)
            ),
        )
        self._name_outputs_and_tag(context, self.build.outputs)
        add_guard(self, context.without([*unused, "keep_artifacts"]))
