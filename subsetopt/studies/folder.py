"""A study's folder: `study.json` says which study it is, and `cells/` has a file per finished cell."""

from __future__ import annotations

import json
import warnings
from pathlib import Path
from typing import Any

from subsetopt.data.files import write_text
from subsetopt.errors import InputError, listing
from subsetopt.saved import plain
from subsetopt.studies.spec import Study

FORMAT, VERSION = "subsetopt study", 1


def as_begun(path: Path, study: Study) -> Study:
    """Return the study, or its assisted form if the folder holds that. Raw and assisted cells are never mixed."""
    try:
        stored = json.loads((path / "study.json").read_bytes())["study"]
    except (OSError, ValueError, KeyError, TypeError):
        return study
    assisted = study.assisted()
    if stored == study.identity() or stored != assisted.identity():
        return study
    message = f"{path} holds this study with raw = false, and so it goes on. For raw runs, choose another folder."
    warnings.warn(message, UserWarning, stacklevel=3)
    return assisted


class Folder:
    def __init__(self, path: Path, study: Study) -> None:
        self.path = path
        manifest = path / "study.json"
        identity = study.identity()
        way_out = "Nothing in it was changed; choose another folder."
        if manifest.exists():
            try:
                stored = json.loads(manifest.read_bytes())
                kind = (stored["format"], stored["version"])
                name = stored["name"]
                theirs = dict(stored["study"])
            except (ValueError, KeyError, TypeError) as error:
                raise InputError(f"{manifest} is not a study's, or is damaged. {way_out}") from error
            if kind != (FORMAT, VERSION):
                raise InputError(f"{path} holds a study of format {kind[1]}; this subsetopt reads {VERSION}. {way_out}")
            if differing := [key for key in identity if identity[key] != theirs.get(key)]:
                raise InputError(
                    f"{path} holds a different study, {name!r}, with other {listing(differing)}. {way_out}"
                )
        else:
            if path.exists() and (not path.is_dir() or any(not entry.name.startswith(".") for entry in path.iterdir())):
                raise InputError(f"{path} is not an empty folder, and holds no study. {way_out}")
            path.mkdir(parents=True, exist_ok=True)
            write_text(
                manifest,
                json.dumps({"format": FORMAT, "version": VERSION, "name": study.name, "study": identity}, indent=1),
            )
        (path / "cells").mkdir(exist_ok=True)

    def read(self, cell: str) -> list[dict[str, Any]] | None:
        """Return a cell's rows, or None if it is unfinished or its file is damaged; it is then run again."""
        try:
            return list(json.loads((self.path / "cells" / f"{cell}.json").read_bytes()))
        except (FileNotFoundError, ValueError):
            return None

    def write(self, cell: str, rows: list[dict[str, Any]]) -> None:
        write_text(self.path / "cells" / f"{cell}.json", json.dumps(plain(rows)))
