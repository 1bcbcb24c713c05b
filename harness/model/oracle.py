"""oracle.json."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from harness.model.base import Count, Invalid, Model, Text

Policy = Literal[
    "exact_once_ordered",
    "exact_once_unordered",
    "at_least_once_bounded_duplicates",
    "at_least_once_unordered",
    "at_most_once",
]
Keys = Annotated[tuple[Text, ...], Meta(min_length=1)]


class Selector(Model, frozen=True):
    field: Text
    value: Any

    def __post_init__(self) -> None:
        if self.value is None:
            raise Invalid("a selector needs a value; null would select the rows that lack the field", "value")


class OracleConfig(Model, frozen=True):
    """What must arrive, and which findings are tolerated."""

    policy: Policy
    scenario: str | None = None
    selector: Selector | None = None
    actual_root: Text | None = None
    actual_fields: dict[str, Text] = {}
    compare_keys: Keys | None = None
    identity_keys: Keys | None = None
    required_fields: tuple[Text, ...] | None = None
    source_key: Text | None = None
    order_key: Text | None = None
    max_extra_rows: Count | None = None
    max_missing_rows: Count | None = None
    allow_empty: bool = False
    source_policy: Policy | None = None
    source_compare_keys: Keys | None = None
    source_identity_keys: Keys | None = None
    source_order_key: Text | None = None
    source_required_fields: tuple[Text, ...] | None = None
    source_max_extra_rows: Count | None = None

    def __post_init__(self) -> None:
        for key in ("policy", "source_policy"):
            if getattr(self, key) == "at_most_once" and self.max_missing_rows is None:
                raise Invalid("at_most_once needs max_missing_rows: say how many losses are tolerated", key)

    @property
    def wants_source(self) -> bool:
        keys = (key for key in self.__struct_fields__ if key.startswith("source_") and key != "source_key")
        return any(getattr(self, key) is not None for key in keys)
