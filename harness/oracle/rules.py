"""oracle.json with its defaults filled in, for one side: the sink or the source."""

from collections.abc import Collection
from dataclasses import dataclass, field

from harness.model.oracle import OracleConfig, Selector

KINDS = ("missing", "duplicate", "altered", "unexpected", "reordered", "incomplete", "malformed", "truncated")
_TOLERATED = {
    "exact_once_ordered": (),
    "exact_once_unordered": ("reordered",),
    "at_least_once_bounded_duplicates": ("duplicate", "truncated"),
    "at_least_once_unordered": ("duplicate", "reordered", "truncated"),
    "at_most_once": ("missing", "reordered", "truncated"),
}
_UNLIMITED = 1 << 62


@dataclass(frozen=True)
class Rules:
    policy: str
    identity: tuple[str, ...]
    compare: tuple[str, ...]
    required: tuple[str, ...] | None
    required_by_default: tuple[str, ...]
    order_key: str | None
    source_key: str | None
    selector: Selector | None
    max_extra: int | None
    max_missing: int | None
    # The keys that the user named, and the setting that names each.
    named: dict[str, str]
    root: str | None = None
    renamed: dict[str, str] = field(default_factory=dict)

    @property
    def content(self) -> tuple[str, ...]:
        return tuple(key for key in self.compare if key not in self.identity)

    @property
    def is_ordered(self) -> bool:
        return "reordered" not in _TOLERATED[self.policy]

    def tolerance(self, kind: str, expected: int) -> int:
        """How many findings of a kind the policy lets pass."""
        if kind not in _TOLERATED[self.policy]:
            return 0
        if kind == "missing":
            # Losing everything shows nothing about a system, whatever the allowance.
            return max(0, min(self.max_missing or 0, expected - 1))
        if kind == "duplicate":
            return expected if self.max_extra is None else self.max_extra
        return _UNLIMITED


def _usual_identity(keys: Collection[str]) -> tuple[str, ...]:
    return tuple(key for key in ("scenario", "source_id", "event_id") if key in keys and "event_id" in keys)


def _named(config: OracleConfig, *settings: str) -> dict[str, str]:
    values = ((setting, getattr(config, setting) or ()) for setting in settings)
    return {key: setting for setting, keys in values for key in ([keys] if isinstance(keys, str) else keys)}


def sink_rules(config: OracleConfig, keys: Collection[str]) -> Rules:
    compare = config.compare_keys or tuple(keys)
    identity = config.identity_keys or _usual_identity(keys) or compare
    return Rules(
        policy=config.policy,
        identity=identity,
        compare=compare,
        required=config.required_fields,
        required_by_default=identity,
        order_key=config.order_key,
        source_key=config.source_key,
        selector=config.selector,
        max_extra=config.max_extra_rows,
        max_missing=config.max_missing_rows,
        named=_named(config, "compare_keys", "identity_keys", "order_key", "source_key"),
        root=config.actual_root,
        renamed=config.actual_fields,
    )


def source_rules(config: OracleConfig, keys: Collection[str]) -> Rules:
    sink = sink_rules(config, keys)
    compare = config.source_compare_keys or config.source_identity_keys or sink.identity
    return Rules(
        policy=config.source_policy or "exact_once_unordered",
        identity=config.source_identity_keys or config.identity_keys or _usual_identity(keys) or compare,
        compare=compare,
        required=config.source_required_fields,
        required_by_default=compare,
        order_key=config.source_order_key or config.order_key,
        source_key=config.source_key,
        selector=config.selector,
        max_extra=config.source_max_extra_rows,
        max_missing=config.max_missing_rows,
        named=_named(config, "source_compare_keys", "source_identity_keys", "source_order_key"),
    )
