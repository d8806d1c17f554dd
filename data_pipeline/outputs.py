"""Folders that appear whole or not at all, and remember what they were made from."""

import errno
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from kshot.configs.errors import InputError
from kshot.data_pipeline.storage import Location

SEAL = "fingerprint.json"

Fingerprint = dict[str, Any]
"""Each setting and input checksum by name, so that a mismatch can say what changed."""


def digest(fingerprint: Fingerprint) -> str:
    return hashlib.sha256(json.dumps(fingerprint, sort_keys=True).encode()).hexdigest()


def stored_fingerprint(folder: Location) -> Fingerprint | None:
    """None unless the folder is whole."""
    seal = folder / SEAL
    return seal.read_json() if seal.exists() else None


def check_format(source: Location, found: object, supported: int) -> None:
    if found != supported:
        raise InputError(f"{source} has format {found}, and this kshot reads {supported}: upgrade")


@dataclass(frozen=True)
class Output:
    folder: Location
    fingerprint: Fingerprint

    def is_done(self) -> bool:
        return stored_fingerprint(self.folder) == self.fingerprint

    def conflict(self) -> str | None:
        """Why writing here would destroy something, if it would."""
        stored = stored_fingerprint(self.folder)
        if stored is None:
            # A sealed draft beside it means that a move was cut short.
            is_used = self.folder.is_file() or self.folder.children()
            is_foreign = is_used and not (self._draft / SEAL).exists()
            return f"{self.folder} was not made by kshot" if is_foreign else None
        keys = sorted(stored.keys() | self.fingerprint.keys())
        changed = [key for key in keys if stored.get(key) != self.fingerprint.get(key)]
        return f"{self.folder} was made with other {', '.join(changed)}" if changed else None

    @contextmanager
    def writing(self) -> Iterator[Location]:
        """A draft folder, which replaces this one if the block succeeds."""
        draft = self._draft
        if (draft / SEAL).exists() and not (self.folder / SEAL).exists():
            self.folder.remove_folder()  # half moved, and only the draft says that it is ours
        draft.remove_folder()
        try:
            draft.make_folder()
            yield draft
            (draft / SEAL).write_json(self.fingerprint)
        except Exception as error:
            draft.remove_folder()
            # Libraries written in Rust raise their own types, with the system's message.
            for cause in map(os.strerror, (errno.ENOSPC, errno.EDQUOT)):
                if cause in str(error):
                    raise InputError(f"cannot write {self.folder}: {cause}") from None
            raise
        if (self.folder / SEAL).exists():
            self.folder.filesystem.delete_file((self.folder / SEAL).path)
        if self.folder.is_file():
            self.folder.filesystem.delete_file(self.folder.path)
        self.folder.remove_folder()
        if self.folder.is_local:
            draft.filesystem.move(draft.path, self.folder.path)
            return
        # Buckets cannot rename a folder, so the seal moves last.
        for name in sorted(draft.files_below(), key=lambda name: name == SEAL):
            (self.folder / name).parent.make_folder()
            draft.filesystem.move((draft / name).path, (self.folder / name).path)
        draft.remove_folder()

    @property
    def _draft(self) -> Location:
        return self.folder.with_suffix(".partial")
