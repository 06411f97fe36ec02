"""The names by which a column is found. Case, spaces and punctuation do not count."""

import re

_SPELLINGS = {
    "user": "userid uid customerid visitorid reviewerid",
    "item": "itemid iid productid asin sku adid movieid videoid articleid candidate candidateitem",
    "timestamp": "time ts timems eventtime impressiontime datetime unixreviewtime createdat date",
    "category": "categoryid cate cateid cat catid",
    "label": "click clicks clicked isclick isclicked clk",
    "behaviour": "behavior behaviourtype behaviortype",
    "request": "requestid",
    "split": "",
    "sequence_length": "seqlength seqlen histlength histlen historylength itemlength",
}
# As DeepCTR, FuxiCTR and RecBole name a history's columns.
_HISTORY_FORMS = ("history{}", "hist{}", "{}history", "{}list", "{}seq", "{}sequence")
_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?\s*$")


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", _RECBOLE_TYPE.sub("", name).casefold())


def spellings(ours: str) -> list[set[str]]:
    """The plain names for one of our columns, in groups from the surest to the least sure."""
    if ours == "history":
        others = {"historyitems", "hist", "histitems", "clickhistory"}
        return [{"history"}, others.union(*spellings("history_item"))]
    if ours.startswith("history_"):
        names = set().union(*spellings(ours.removeprefix("history_")))
        return [{plain(ours)}, {form.format(name) for form in _HISTORY_FORMS for name in names}]
    if ours not in _SPELLINGS:
        return [{plain(ours)}]
    others = set(_SPELLINGS[ours].split())
    return [{ours}, others & {f"{ours}id"}, others]


def every_spelling() -> set[str]:
    return {
        name for ours in (*_SPELLINGS, "history") for group in spellings(ours) for name in group
    }


def is_recbole_list(name: str) -> bool:
    return name.rstrip().endswith((":token_seq", ":float_seq"))
