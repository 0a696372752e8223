"""Text that is not known until the app is complete."""

from collections.abc import Callable

import jsii
from aws_cdk import IResolveContext, IStringProducer, Lazy


def lazy_text(produce: Callable[[], str | None]) -> str:
    """None leaves the property out of the template."""
    return Lazy.uncached_string(_Producer(produce))


@jsii.implements(IStringProducer)
class _Producer:
    def __init__(self, produce: Callable[[], str | None]) -> None:
        self._produce = produce

    def produce(self, context: IResolveContext) -> str | None:
        return self._produce()
