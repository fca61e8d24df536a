"""Charts' archives, and Helm's rules for versions."""

import gzip
import io
import tarfile

import pytest

from controlplane.sources.fetching import archives, limits, versions
from tests.support.fetching import failure
from tests.support.repositories import packed


def archive_of(*names, **fields):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("shop/Chart.yaml"))
        for name in names:
            member = tarfile.TarInfo(name)
            for field, value in fields.items():
                setattr(member, field, value)
            archive.addfile(member)
    return buffer.getvalue()


def test_archives_from_any_system_unpack_each_into_its_own_folder(tmp_path):
    folder = archives.unpack(archive_of("._shop", "./shop/a", "shop\\templates\\b", f"shop/{'c' * 200}"), tmp_path)
    names = {str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file()}
    assert (folder, names) == (tmp_path / "shop", {"Chart.yaml", "a", "templates/b", "c" * 200})
    assert (archives.unpack(packed("shop", "2.0.0", {"a": "new"}), tmp_path) / "a").read_text() == "new"
    assert (folder / "a").read_text() == ""


REFUSED = {
    "climbs": (archive_of("shop/../../x"), "a path that cannot be used"),
    "absolute": (archive_of("/shop/x"), "a path that cannot be used"),
    "symlink": (archive_of("shop/x", type=tarfile.SYMTYPE, linkname="../x"), "not a plain file"),
    "hard link": (archive_of("shop/x", type=tarfile.LNKTYPE, linkname="x"), "not a plain file"),
    "long header": (archive_of("shop/x", pax_headers={"comment": "1" * 100_000}), "is damaged"),
    "clash": (archive_of("shop/Chart.yaml/x"), "a file and a folder of one name"),
    "no chart": (gzip.compress(bytes(1024)), "no folder with a Chart.yaml"),
    "page": (b"<html>", "is not a .tgz"),
    "cut off": (archive_of()[:-20], "is damaged"),
    "many": (archive_of(*(f"shop/{number}" for number in range(10))), "more than the limit of 10 files"),
    "bomb": (packed("shop", "1.0.0", {"zeros": bytes(limits.MIB)}), "larger than the limit of 1 MiB"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_an_unusable_archive_is_refused(case, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_USED_FILES", 10)
    monkeypatch.setattr(limits, "MAX_USED_BYTES", limits.MIB)
    archive, message = REFUSED[case]
    assert message in failure(archives.unpack, archive, tmp_path / "into")
    assert {path.name for path in tmp_path.iterdir()} <= {"into"}


KNOWN = [
    "0.0.3",
    "0.0.4",
    "0.2.3",
    "0.3.0",
    "1.2.0",
    "1.2.9",
    "v1.10.0",
    "2.0.0-rc.2",
    "2.0.0-rc.10",
    "2.0.0",
    "2.1.0-beta",
    "latest",
]


@pytest.mark.parametrize(
    ("constraint", "expected"),
    {
        "": "2.0.0",
        "1.x": "v1.10.0",
        "1.2": "1.2.9",
        "1.10.0": "v1.10.0",
        "~1.2.1": "1.2.9",
        "^0.2": "0.2.3",
        "^0.0.3": "0.0.3",
        "<=1.2": "1.2.9",
        "<2": "v1.10.0",
        ">= 1.2, < 1.10 != 1.2.9": "1.2.0",
        "0.1 - 1.2": "1.2.9",
        "0.2.x || 3.x": "0.2.3",
        ">=0.0.0-0": "2.1.0-beta",
        ">1.0.0-0 <2.0.0": "2.0.0-rc.10",
        ">2.0": None,
    }.items(),
)
def test_the_newest_version_in_a_range(constraint, expected):
    assert versions.newest(KNOWN, constraint) == versions.newest(reversed(KNOWN), constraint) == expected


@pytest.mark.parametrize("constraint", ["1.2.3.4", ">", "1 ||", "1,", "stable", "1 " * 5000 + "!"], ids=range(6))
def test_what_is_no_range_says_so(constraint):
    assert "neither a version nor a range" in failure(versions.satisfies, "1.0.0", constraint)
