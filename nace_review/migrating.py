"""Migration operations that Django lacks."""

from typing import Any

from django.db.migrations.operations.base import Operation
from django.db.migrations.utils import resolve_relation


class MoveModel(Operation):
    """Moves a model here from another app, with its table and every relation to it."""

    reversible = False

    def __init__(self, source: str, name: str) -> None:
        self.source, self.name = source, name.lower()

    def state_forwards(self, app_label: str, state: Any) -> None:
        old = (self.source, self.name)
        for model in state.models.values():
            for name, field in model.fields.items():
                target = field.remote_field and field.remote_field.model
                if target and resolve_relation(target, model.app_label, model.name_lower) == old:
                    _, _, args, options = field.deconstruct()
                    options["to"] = f"{app_label}.{self.name}"
                    model.fields[name] = type(field)(*args, **options)
        moved = state.models[app_label, self.name] = state.models.pop(old)
        moved.app_label = app_label
        state._relations = None
        vars(state).pop("apps", None)

    def database_forwards(self, app_label: str, editor: Any, before: Any, after: Any) -> None:
        editor.execute(f"ALTER TABLE {self.source}_{self.name} RENAME TO {app_label}_{self.name}")
