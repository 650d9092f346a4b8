"""The folder that holds captures and results. Files get names of our own, never a UID."""

import os
import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path


class Spool:
    def __init__(self, root: Path, *, durable: bool = True) -> None:
        self.root = root
        self.incoming = root / "incoming"
        """For transfers in progress: on the spool's own volume, so that keeping one is a rename."""
        self._durable = durable
        if not self.incoming.is_dir():
            for folder in (*(f"{number:02x}" for number in range(256)), self.incoming.name):
                (root / folder).mkdir(parents=True, exist_ok=True)
            self._sync(root)
            self._sync(root.parent)

    def path(self, name: str) -> Path:
        return self.root / name

    def has(self, name: str | None) -> bool:
        return name is not None and self.path(name).exists()

    def keep(self, file: Path) -> str:
        """Move a finished file in from `incoming`, and sync it and its folder."""
        [name] = self._new_names(1)
        # Moved first, so that one commit of the file system's journal serves both syncs.
        kept = file.rename(self.path(name))
        self._sync(kept)
        self._sync(kept.parent)
        return name

    def write(self, contents: Sequence[bytes], suffix: str = ".dcm") -> list[str]:
        """Store new files, synced, or on failure none of them."""
        names = self._new_names(len(contents), suffix)
        paths = [self.path(name) for name in names]
        try:
            for path, content in zip(paths, contents, strict=True):
                path.write_bytes(content)
            for path in (*paths, *{path.parent for path in paths}):
                self._sync(path)
        except OSError:
            self.remove(*names)
            raise
        return names

    def remove(self, *names: str) -> None:
        for name in names:
            self.path(name).unlink(missing_ok=True)

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.root).free

    @staticmethod
    def _new_names(count: int, suffix: str = ".dcm") -> list[str]:
        folder = os.urandom(1).hex()
        return [f"{folder}/{uuid.uuid4().hex}{suffix}" for _ in range(count)]

    def _sync(self, path: Path) -> None:
        if self._durable:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
