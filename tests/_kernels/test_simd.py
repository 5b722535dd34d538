import numpy as np
import pytest

from latticework._kernels.jit import kernel
from latticework._kernels.simd import exp, log, log_sum_exp, prefetch, row_max


@kernel
def exp_and_log(values):
    results = np.empty((2, len(values)), np.float32)
    for i in range(len(values)):
        prefetch(values, i + 1000)
        results[0, i], results[1, i] = exp(values[i]), log(values[i])
    return results


@kernel
def reduce_row(row):
    return row_max(row), log_sum_exp(row)


def test_exp_is_right_to_two_units_in_the_last_place():
    values = np.linspace(-87, 88, 1_000_001, dtype=np.float32)
    np.testing.assert_allclose(exp_and_log(values)[0], np.exp(values.astype(float)), rtol=2.4e-7)


def test_log_is_right_to_two_units_in_the_last_place():
    values = np.concatenate(
        [np.geomspace(1e-37, 1e38, 100_000), np.linspace(0.5, 2, 100_000)], dtype=np.float32
    )
    np.testing.assert_allclose(exp_and_log(values)[1], np.log(values.astype(float)), rtol=2.4e-7)


def test_infinities_and_nan():
    exps, logs = exp_and_log(np.array([-np.inf, -1e30, 0, 1e30, np.inf, np.nan], np.float32))
    np.testing.assert_array_equal(exps, [0, 0, 1, np.inf, np.inf, np.nan])
    np.testing.assert_array_equal(logs[[2, 4, 5]], [-np.inf, np.inf, np.nan])


@pytest.mark.parametrize("size", [1, 7, 64, 1025])
@pytest.mark.parametrize("mean", [-500, 0, 500])
def test_row_reductions(size, mean):
    row = np.random.default_rng(size).normal(mean, 5, size).astype(np.float32)
    row[1::3] = -np.inf
    assert reduce_row(row) == (row.max(), pytest.approx(np.logaddexp.reduce(row.astype(float)), abs=1e-4))


def test_row_reductions_of_impossible_and_undefined_rows():
    assert reduce_row(np.full(40, -np.inf, np.float32)) == (-np.inf, -np.inf)
    for nan in (np.nan, -np.nan):
        assert np.isnan(reduce_row(np.array([0, nan, 1] * 20, np.float32))[1])
