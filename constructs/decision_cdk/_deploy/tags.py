"""Lets `Tags.of` reach what a custom resource makes."""

import jsii
from aws_cdk import (
    IAnyProducer,
    IResolvable,
    IResolveContext,
    ITaggableV2,
    Lazy,
    Stack,
    TagManager,
    TagType,
)
from constructs import Construct


@jsii.implements(ITaggableV2, IAnyProducer)
class HandlerTags(Construct):
    """Takes the tags that a resource of `resource_type` would get here, its stack's included."""

    def __init__(self, scope: Construct, construct_id: str, *, resource_type: str) -> None:
        super().__init__(scope, construct_id)
        self._manager = TagManager(TagType.MAP, resource_type)
        self.value: IResolvable = Lazy.uncached_any(self)

    @property
    def cdk_tag_manager(self) -> TagManager:
        return self._manager

    def produce(self, context: IResolveContext) -> dict[str, str] | None:
        tags = dict(self._manager.tag_values())
        stack: Stack | None = Stack.of(self)
        while stack is not None:
            tags = {**stack.tags.tag_values(), **tags}
            stack = stack.nested_stack_parent
        return tags or None
