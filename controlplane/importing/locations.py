"""A repository's URL and a path, as a source takes them."""

import posixpath
import re

from controlplane.documents.values import Object
from controlplane.importing.fields import Fields

NEEDS_A_REPOSITORY = "register the URL as a repository"

# Up to the last @, since a password that was pasted in may hold anything; but an @ after a plain host is the path's.
_USER = re.compile(r"(?<=://)(?![\w.-]+(?::[0-9]+)?/).*@", re.DOTALL)


def without_credentials(url: str) -> str:
    user = _USER.search(url)
    if user and url.startswith("ssh://"):
        return url.replace(user[0], re.split("[:@]", user[0])[0] + "@", 1)
    return _USER.sub("", url)


def url_in(fields: Fields, key: str) -> str:
    given = fields.required(key)
    url = without_credentials(given)
    if url != given:
        fields.note(key, f"its credentials are left out; {NEEDS_A_REPOSITORY} with them")
    elif re.match(r"ssh://|[^/]+@", url):
        fields.note(key, f"is reached by SSH; {NEEDS_A_REPOSITORY} with a key and the host's keys")
    elif url.startswith("http://"):
        fields.note(key, f"is not HTTPS; {NEEDS_A_REPOSITORY}")
    return url


def folder(path: str) -> str:
    return posixpath.normpath(path.lstrip("/"))


def oci_chart(url: str) -> Object:
    """For a URL that ends in the chart's name."""
    repository, _, name = url.rstrip("/").rpartition("/")
    return {"repository": repository, "name": name}
