from fastsvm._kernels.channel import Channel
from fastsvm._kernels.evaluator import Evaluator

class RemoteEvaluator(Evaluator):
    def __init__(self, channel: Channel, row_length: float) -> None: ...
