"""Follows a file to which our processes add lines for the person who started the stack."""

from pathlib import Path


class Notices:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._offset = 0
        self._seen: set[str] = set()
        file.unlink(missing_ok=True)

    def new_lines(self) -> list[str]:
        """Each only once, though every thread that waits for a download, and every retry, writes it."""
        try:
            with self._file.open("rb") as file:
                file.seek(self._offset)
                whole, newline, _ = file.read().rpartition(b"\n")
        except OSError:
            return []
        self._offset += len(whole + newline)
        lines = [line for line in dict.fromkeys(whole.decode(errors="replace").splitlines()) if line not in self._seen]
        self._seen.update(lines)
        return lines
