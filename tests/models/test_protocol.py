import numpy as np

import latticework as lw
from latticework.io.audio import loudness
from latticework.models.protocol import join_emissions


def test_joined_loudness_stays_on_time_where_a_part_ends_between_two_values():
    parts = np.zeros((500, 3 * 256), np.float32)  # 9.6 values each
    parts[-1, 400] = 1
    whole = join_emissions(
        lw.Emissions(np.zeros((3, 2)), loudness(x, 16000), len(x), 256, 16000) for x in parts
    )
    expected = loudness(parts.ravel(), 16000)
    assert len(whole.loudness) == len(expected)
    assert abs(whole.loudness.argmax() - expected.argmax()) <= 1
