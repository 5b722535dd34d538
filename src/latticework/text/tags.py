"""The languages that can be asked for by a BCP 47 tag, which are those that Whisper knows."""

import difflib
import re
from collections.abc import Collection

from latticework.errors import OptionsError
from latticework.text import primary_language

NAMES = dict(
    re.findall(
        r"(\w+)=(\w+)",
        """af=Afrikaans am=Amharic ar=Arabic as=Assamese az=Azerbaijani ba=Bashkir be=Belarusian bg=Bulgarian
        bn=Bengali bo=Tibetan br=Breton bs=Bosnian ca=Catalan cs=Czech cy=Welsh da=Danish de=German el=Greek
        en=English es=Spanish et=Estonian eu=Basque fa=Persian fi=Finnish fo=Faroese fr=French gl=Galician
        gu=Gujarati ha=Hausa haw=Hawaiian he=Hebrew hi=Hindi hr=Croatian ht=Haitian hu=Hungarian hy=Armenian
        id=Indonesian is=Icelandic it=Italian ja=Japanese jw=Javanese ka=Georgian kk=Kazakh km=Khmer
        kn=Kannada ko=Korean la=Latin lb=Luxembourgish ln=Lingala lo=Lao lt=Lithuanian lv=Latvian
        mg=Malagasy mi=Maori mk=Macedonian ml=Malayalam mn=Mongolian mr=Marathi ms=Malay mt=Maltese
        my=Burmese ne=Nepali nl=Dutch nn=Nynorsk no=Norwegian oc=Occitan pa=Punjabi pl=Polish ps=Pashto
        pt=Portuguese ro=Romanian ru=Russian sa=Sanskrit sd=Sindhi si=Sinhala sk=Slovak sl=Slovenian
        sn=Shona so=Somali sq=Albanian sr=Serbian su=Sundanese sv=Swedish sw=Swahili ta=Tamil te=Telugu
        tg=Tajik th=Thai tk=Turkmen tl=Tagalog tr=Turkish tt=Tatar uk=Ukrainian ur=Urdu uz=Uzbek
        vi=Vietnamese yi=Yiddish yo=Yoruba yue=Cantonese zh=Mandarin""",
    )
)

_SYNONYMS = {"cmn": "zh", "fil": "tl", "jv": "jw", "nb": "no"}
_MISTAKES = {"chinese": "zh", "cn": "zh", "tw": "zh", "jp": "ja", "kr": "ko", "ua": "uk", "cz": "cs"}
_CHINESE = r"(?i)(zh|cmn)([-_]cmn)?([-_]han[st])?([-_](cn|sg|my|tw|hk|mo))?"


def code_of(tag: str) -> str:
    """The tag's language as a key of `NAMES`, if it is one of them."""
    return _SYNONYMS.get(code := primary_language(tag), code)


def is_among(tag: str, languages: Collection[str] | None) -> bool:
    """None stands for a model that does not state its languages."""
    return languages is None or code_of(tag) in map(code_of, languages)


def check_tag(tag: str) -> None:
    """Refuse an unknown one, and name the nearest. In Chinese the region counts, as it gives the script."""
    code = code_of(tag)
    if code in NAMES and re.fullmatch(_CHINESE if code == "zh" else r"[A-Za-z]+([-_][A-Za-z\d]{2,8})*", tag):
        return
    known = {each: each for each in NAMES} | {name.lower(): each for each, name in NAMES.items()} | _MISTAKES
    close = [code] if code in known else difflib.get_close_matches(code, known, 3, cutoff=0)
    nearest = ", ".join(described(each) for each in dict.fromkeys(map(known.__getitem__, close)))
    raise OptionsError(f"the language {tag!r} is unknown; the nearest tags are: {nearest}")


def described(code: str) -> str:
    if code == "zh":
        return "zh (Mandarin in Simplified characters) or zh-TW (Traditional)"
    return f"{code} ({NAMES.get(code, code)})"
