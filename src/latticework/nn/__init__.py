"""What needs torch: the CTC loss, with the signatures of torch's own."""

from latticework.errors import needs_extra

with needs_extra("models"):
    from latticework.nn.ctc import CTCLoss, ctc_loss
    from latticework.nn.priors import LabelPriors

__all__ = ["CTCLoss", "LabelPriors", "ctc_loss"]
