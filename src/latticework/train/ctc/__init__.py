"""`train_ctc`: from a corpus to the folder of a CTC network, new or fine-tuned."""

from latticework.errors import needs_extra

with needs_extra("models"):
    from latticework.train.ctc.run import TrainedNetwork, train_ctc

__all__ = ["TrainedNetwork", "train_ctc"]
