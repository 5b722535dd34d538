"""LDA: the projection of a window of cepstra that best tells the pdfs apart (Haeb-Umbach and Ney, 1992)."""

from dataclasses import dataclass

import numpy as np

from latticework.models.gmm_hmm.projection import DIMS, WINDOW

_RIDGE = 1e-4  # of the mean variance; keeps the scatter invertible when a feature is constant


@dataclass
class Scatter:
    """For windows of cepstra: each pdf's `counts` [C] and `sums` [C, WINDOW], and the sum of all x xᵀ."""

    counts: np.ndarray
    sums: np.ndarray
    products: np.ndarray

    @classmethod
    def empty(cls, num_pdfs: int) -> "Scatter":
        return cls(np.zeros(num_pdfs), np.zeros((num_pdfs, WINDOW)), np.zeros((WINDOW, WINDOW)))

    def gather(self, windows: np.ndarray, pdfs: np.ndarray) -> None:
        order = np.argsort(pdfs)
        present, starts, counts = np.unique(pdfs[order], return_index=True, return_counts=True)
        self.counts[present] += counts
        self.sums[present] += np.add.reduceat(windows[order], starts)
        self.products += windows.T @ windows

    def __add__(self, other: "Scatter") -> "Scatter":
        return Scatter(self.counts + other.counts, self.sums + other.sums, self.products + other.products)

    def projection(self) -> np.ndarray:
        """[DIMS, WINDOW]. Within a pdf, the features are uncorrelated and have a variance of 1."""
        frames, mean = self.counts.sum(), self.sums.sum(axis=0) / self.counts.sum()
        of_means = self.sums.T @ (self.sums / np.maximum(self.counts, 1)[:, None]) / frames
        within, between = self.products / frames - of_means, of_means - np.outer(mean, mean)
        within += _RIDGE * (1 + within.trace() / WINDOW) * np.eye(WINDOW)
        whitening = np.linalg.inv(np.linalg.cholesky(within))
        directions = np.linalg.eigh(whitening @ between @ whitening.T).eigenvectors
        return directions[:, ::-1][:, :DIMS].T @ whitening
