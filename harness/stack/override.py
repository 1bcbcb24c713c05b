"""The harness's changes to a stack, as one more override file. All that it leaves alone stays as the user wrote it."""

from typing import Any, NamedTuple

import yaml

from harness.stack.isolate import Model

# Compose merges the entries of these lists by their target.
_MERGED_LISTS = ("volumes",)


class _Replacement(NamedTuple):
    value: Any


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_replacement(self, replacement: _Replacement) -> yaml.Node:
        if replacement.value is None:
            return yaml.ScalarNode("!reset", "null")
        node = self.represent_data(replacement.value)
        node.tag = "!override"
        return node


_Dumper.add_representer(_Replacement, _Dumper.represent_replacement)
# Quoted, since Compose and this library disagree on which bare words are numbers.
_Dumper.add_representer(str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"'))


def _only_adds(old: Any, new: Any) -> bool:
    if isinstance(old, dict) and isinstance(new, dict):
        return all(key in new and _only_adds(value, new[key]) for key, value in old.items())
    if isinstance(old, list) and isinstance(new, list):
        return new[: len(old)] == old
    return old is None or not isinstance(old, dict | list)


def _additions(old: Any, new: Any) -> Any:
    if isinstance(old, dict):
        return {key: _additions(old.get(key), value) for key, value in new.items() if old.get(key, ...) != value}
    return new[len(old) :] if isinstance(old, list) else new


def _changes(old: Model, new: Model) -> Model:
    """Of one service, network or volume. A user may have written a key as a list, so no tag goes any deeper."""
    changes: Model = {}
    for key in (key for key in old | new if old.get(key) != new.get(key)):
        if key in new and _only_adds(old.get(key), new[key]):
            changes[key] = _additions(old.get(key), new[key])
        elif key in new and key in _MERGED_LISTS:
            changes[key] = [entry for entry in new[key] if entry not in old[key]]
        else:
            changes[key] = _Replacement(new.get(key) or None)
    return changes


def override_text(resolved: Model, wanted: Model) -> str:
    """What turns the first into the second."""
    sections: Model = {
        section: {name: _changes((resolved.get(section) or {}).get(name, {}), new) for name, new in entries.items()}
        for section in ("services", "networks", "volumes")
        if (entries := wanted.get(section))
    }
    # The harness has made these already, so Compose is told nothing but their names.
    made = (name for name, changes in sections.get("networks", {}).items() if changes)
    sections["networks"] = {name: _Replacement(wanted["networks"][name]) for name in made}
    return yaml.dump(sections, Dumper=_Dumper, allow_unicode=True, width=1 << 30)
