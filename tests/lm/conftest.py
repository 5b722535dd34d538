import random

import pytest


@pytest.fixture
def load(tmp_path):
    """Write text or bytes to a file, and load that as a model."""
    from latticework import NGramLM

    def write_and_load(content, name="model.arpa", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return NGramLM.load(path, **options)

    return write_and_load


@pytest.fixture(scope="session")
def sentences():
    """Enough random text, over words of very unequal frequency, for every order to have its own discounts."""
    rng = random.Random(0)
    words = [f"w{'x' * (rank % 13)}{rank}" for rank in range(400)]
    weights = [1 / (rank + 1) ** 1.3 for rank in range(400)]
    return [" ".join(rng.choices(words, weights, k=rng.randint(1, 9))) for _ in range(900)]
