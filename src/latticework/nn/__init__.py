"""What needs torch: the CTC loss, with the signatures of torch's own, and the sums over any graph."""

from latticework.errors import needs_extra

with needs_extra("models"):
    from latticework.graph.mmi import MmiGraphs, mmi_graphs
    from latticework.nn.ctc import CTCLoss, ctc_loss
    from latticework.nn.graphs import graph_score, mmi_loss
    from latticework.nn.priors import LabelPriors

__all__ = ["CTCLoss", "LabelPriors", "MmiGraphs", "ctc_loss", "graph_score", "mmi_graphs", "mmi_loss"]
