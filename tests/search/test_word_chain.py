"""The words of a partial result act as a tuple."""

import itertools
import pickle

import pytest

from latticework.search.word_chain import WordChain
from latticework.transcript import FrameWord


def test_every_index_and_slice_is_that_of_a_tuple():
    words = tuple(FrameWord(str(n), n, n + 1, 1.0) for n in range(5))
    short = WordChain().extended(words[:2]).extended([])
    chain = short.extended(words[2:3]).extended(words[3:])
    assert (short, chain, hash(chain), repr(chain)) == (words[:2], words, hash(words), repr(words))
    assert chain != words[::-1] and [chain[n] for n in range(-5, 5)] == [*words, *words]
    for part in itertools.product([None, *range(-6, 7)], [None, *range(-6, 7)], [1, 2, -1, -2]):
        assert chain[slice(*part)] == words[slice(*part)]
    with pytest.raises(IndexError):
        chain[5]


def test_a_chain_of_many_links_can_be_pickled():
    chain = WordChain()
    for n in range(5000):
        chain = chain.extended([FrameWord("a", n, n + 1, 1.0)])
    assert pickle.loads(pickle.dumps(chain)) == chain
