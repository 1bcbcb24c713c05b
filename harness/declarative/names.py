"""The values that the templates of one execution know."""

from typing import Any

from harness.model.resources import Scope, Step
from harness.templates.filling import filled
from harness.templates.language import Values, now


class Names:
    """A case, and the `with` of a `use`, are each filled in once, as their first step begins."""

    def __init__(self, given: Values) -> None:
        self.captured: dict[str, Any] = {}
        self._given = given
        self._scopes: dict[int, dict[str, Any]] = {}

    def within(self, *scopes: Scope | None) -> dict[str, Any]:
        """Raises Invalid."""
        values = {"now": now(), **self._given, **self.captured}
        for scope in filter(None, scopes):
            if id(scope) not in self._scopes:
                self._scopes[id(scope)] = filled(scope.values, values)
            values |= self._scopes[id(scope)]
        return values

    def capture(self, step: Step, name: str, value: Any) -> None:
        self.captured[name] = value
        for scope in step.scopes:
            self._scopes.get(id(scope), {}).pop(name, None)
