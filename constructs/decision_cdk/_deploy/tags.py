"""Lets `Tags.of` reach what a custom resource makes."""

import aws_cdk as cdk
import jsii
from constructs import Construct


@jsii.implements(cdk.ITaggableV2, cdk.IAnyProducer)
class HandlerTags(Construct):
    """Takes the tags that a resource of `resource_type` would get here, its stack's included."""

    def __init__(self, scope: Construct, construct_id: str, *, resource_type: str) -> None:
        super().__init__(scope, construct_id)
        self._manager = cdk.TagManager(cdk.TagType.MAP, resource_type)
        self.value: cdk.IResolvable = cdk.Lazy.uncached_any(self)

    @property
    def cdk_tag_manager(self) -> cdk.TagManager:
        return self._manager

    def produce(self, context: cdk.IResolveContext) -> dict[str, str] | None:
        tags = dict(self._manager.tag_values())
        stack: cdk.Stack | None = cdk.Stack.of(self)
        while stack is not None:
            tags = {**stack.tags.tag_values(), **tags}
            stack = stack.nested_stack_parent
        return tags or None
