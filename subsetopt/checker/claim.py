"""Reading a proof's claim, and checking that its fields are well formed."""

from __future__ import annotations

import zipfile
from typing import Any

from subsetopt.checker.format import CLAIM, FORMAT, MOST_BYTES, RECORDS, VERSION, read_json
from subsetopt.errors import ProofError, listing

CRITERIA = (None, "aic", "aicc", "bic", "ebic", "gic", "cp", "fpe", "adjusted_r2")

NOTHING = type(None)
NUMBER = (int, float)
SINGLE = {
    **dict.fromkeys(("named", "intercept", "standardize", "weights_are_counts", "wide"), (bool,)),
    **dict.fromkeys(("weights", "offset", "formula", "criterion"), (str, NOTHING)),
    **dict.fromkeys(("bound", "penalty"), (*NUMBER, NOTHING)),
    **dict.fromkeys(("score", "ridge"), NUMBER),
    **dict.fromkeys(("rows", "min_level_rows"), (int,)),
    **{"largest": (int, NOTHING), "target": (str,), "levels": (dict,)},
}
LISTS = {
    **dict.fromkeys(("model", "include", "exclude", "groups", "blank"), (int,)),
    **{"features": (str,), "columns": (str,), "checksums": NUMBER, "rules": (list,)},
}


def _is_one(value: Any, kinds: tuple[type, ...]) -> bool:
    return type(value) in kinds and (type(value) not in NUMBER or abs(value) < 1e300)


def _is_list(values: Any, kinds: tuple[type, ...]) -> bool:
    return type(values) is list and all(_is_one(value, kinds) for value in values)


def _are_places(values: Any, end: int) -> bool:
    return _is_list(values, (int,)) and len(set(values)) == len(values) and all(0 <= value < end for value in values)


def _is_rule(rule: list[Any], count: int) -> bool:
    if len(rule) != 3 or not (_are_places(rule[0], count) and _is_list(rule[1], NUMBER) and _is_one(rule[2], NUMBER)):
        return False
    return len(rule[0]) == len(rule[1]) and all(abs(weight) < 1e200 for weight in rule[1])


def _malformed(claim: dict[str, Any]) -> list[str]:
    faults = [name for name, kinds in SINGLE.items() if name not in claim or not _is_one(claim[name], kinds)]
    if faults := faults + [name for name, kinds in LISTS.items() if not _is_list(claim.get(name), kinds)]:
        return faults
    count = len(set(claim["groups"]))
    sound = {name: _are_places(claim[name], count) for name in ("model", "include", "exclude")} | {
        "groups": set(claim["groups"]) == set(range(count)) and len(claim["groups"]) == len(claim["features"]) > 0,
        "blank": _are_places(claim["blank"], len(claim["columns"])),
        "checksums": len(claim["checksums"]) == len(claim["columns"]) + 2,
        "levels": all(
            _is_list(levels, (str,)) and len(set(levels)) == len(levels) for levels in claim["levels"].values()
        )
        and (claim["formula"] is not None or set(claim["levels"]) <= set(claim["features"])),
        "score": claim["criterion"] is not None or claim["score"] >= 0,
        "rules": all(_is_rule(rule, count) for rule in claim["rules"]),
        "criterion": claim["criterion"] in CRITERIA,
        "penalty": claim["criterion"] != "gic" or (claim["penalty"] is not None and claim["penalty"] >= 0),
        "ridge": claim["ridge"] == 0 or (claim["ridge"] > 0 and claim["criterion"] is None),
        "min_level_rows": claim["min_level_rows"] >= 1,
    }
    return [name for name, is_sound in sound.items() if not is_sound]


def read_claim(archive: zipfile.ZipFile) -> dict[str, Any]:
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise ProofError("It is compressed, which no proof of subsetopt is.")
    claim = dict(read_json(archive, CLAIM))
    if claim["format"] != FORMAT:
        raise ProofError("It is no proof of subsetopt.")
    if claim["version"] not in range(1, VERSION + 1):
        raise ProofError(f"It has format version {claim['version']!r}; this subsetopt reads versions up to {VERSION}.")
    if archive.getinfo(RECORDS).file_size > MOST_BYTES:
        raise ProofError(f"Its records are past the limit of {MOST_BYTES / 1e9:g} GB.")
    if faults := _malformed(claim):
        raise ProofError(f"Its claim is malformed, in {listing(faults)}.")
    return claim
