from fastsvm._runtime.arrays import Floats

def couple(
    values: Floats, n_classes: int, a: Floats, b: Floats, n_threads: int, like_libsvm: bool = False
) -> Floats: ...
