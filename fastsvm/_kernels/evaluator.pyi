from typing import Any

from fastsvm._runtime.arrays import Indices

class Evaluator:
    @property
    def costs(self) -> dict[str, Any]: ...
    def block(
        self, rows: Indices, columns: Indices, symmetric: bool = False, out: Any = None
    ) -> Any: ...
