"""The two scripts of Chinese, and language tags."""

import sys

import pytest

import latticework as lw
from latticework.text import chinese
from latticework.text.tags import check_tag

SIMPLIFIED = "皇后在台北看着什么著名的软件，头发干燥以后才出发。"
TRADITIONAL = "皇后在台北看著什麼著名的軟件，頭髮乾燥以後才出發。"


@pytest.mark.parametrize("text", [SIMPLIFIED, TRADITIONAL, SIMPLIFIED[:15] + TRADITIONAL[15:]])
def test_either_script_gives_the_one_asked_for_and_no_other_word(text):
    assert chinese.as_written(text, "zh-TW") == chinese.as_written(text, "zh-Hant") == TRADITIONAL
    assert chinese.as_written(text, "zh") == chinese.as_written(text, "zh-Hans-HK") == SIMPLIFIED


def test_punctuation_is_chinese_only_beside_chinese():
    written = chinese.as_written("你好,他说“买3.5斤” 好吗?用 Wi-Fi 吧 走", "zh-TW")
    assert written == "你好，他說「買3.5斤」 好嗎？用 Wi-Fi 吧，走"


def test_normalizing_makes_the_scripts_equal_but_not_in_japanese():
    assert lw.count_errors(SIMPLIFIED, TRADITIONAL).cer > 0.3
    assert lw.count_errors(SIMPLIFIED, TRADITIONAL, normalize=True).cer == 0
    assert lw.count_errors("软件", "軟體", normalize=True).cer == 0.5
    assert lw.count_errors("學校", "学校", normalize=True, language="ja").cer == 0.5


def test_the_extra_is_named(monkeypatch):
    chinese.converter.cache_clear()
    monkeypatch.setitem(sys.modules, "opencc", None)
    with pytest.raises(lw.LatticeworkError, match="'zh' extra"):
        lw.count_errors("软件", "軟件", normalize=True)


@pytest.mark.parametrize(
    ("tag", "nearest"), [("Korean", "ko"), ("cn", "zh-TW"), ("zh-TX", "zh-TW"), ("deu", "de"), ("jp", "ja")]
)
def test_an_unknown_tag_is_refused_with_the_nearest(tag, nearest):
    with pytest.raises(lw.LatticeworkError, match=rf"nearest tags are: .*\b{nearest} \("):
        check_tag(tag)


@pytest.mark.parametrize("tag", ["zh_tw", "zh-Hant-TW", "pt-BR", "nb", "KO"])
def test_regions_and_synonyms_are_known(tag):
    assert check_tag(tag) is None
