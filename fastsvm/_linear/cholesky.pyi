from fastsvm._runtime.arrays import Floats
from fastsvm._runtime.threads import Monitor

class Cholesky:
    def __init__(
        self,
        matrix: Floats,
        monitor: Monitor,
        n_threads: int = 1,
        shift: float = 0,
        inflation: float = 0,
    ) -> None: ...
    def solve(self, right_side: Floats) -> Floats: ...
