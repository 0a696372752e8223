"""Values that are not known until the app is complete."""

from collections.abc import Callable

import aws_cdk as cdk
import jsii
from aws_cdk import IResolveContext, IStringProducer, Lazy
from constructs import Construct


def lazy_text(produce: Callable[[], str | None]) -> str:
    """Text that is computed at synthesis. None leaves the property out of the template."""
    return Lazy.uncached_string(_Producer(produce))


@jsii.implements(IStringProducer)
class _Producer:
    def __init__(self, produce: Callable[[], str | None]) -> None:
        self._produce = produce

    def produce(self, context: IResolveContext) -> str | None:
        return self._produce()


@jsii.implements(cdk.ITaggableV2, cdk.IAnyProducer)
class HandlerTags(Construct):
    """Collects the tags that a `resource_type` would get here, for a custom resource to apply."""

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
