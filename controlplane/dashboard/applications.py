"""From a URL to a resource with a source, and a chart's default values for the editor."""

import re
from typing import Any

from django import forms

from controlplane.accounts.models import Role
from controlplane.db import release_connection
from controlplane.documents.values import Object, dig, merge_patch
from controlplane.kinds.declarations import Kind
from controlplane.kinds.source import Source
from controlplane.repositories.access import access_for
from controlplane.sources.errors import SourceError
from controlplane.sources.fetching.fetcher import Fetcher
from controlplane.sources.helm.values import default_values
from controlplane.store import authorisation
from controlplane.store.revisions import Author
from controlplane.store.targets import Target
from controlplane.store.validation import parse

# As GitHub, GitLab and Gitea show a folder.
_BROWSED = re.compile(r"(https://.+?/.+?/.+?)/(?:-/tree|tree|src/branch|src/tag|src/commit)/([^/?#]+)/?([^?#]*).*")


class UrlForm(forms.Form):
    url = forms.CharField(
        label="URL",
        max_length=2000,
        help_text="A Git repository or a folder in one, a chart repository, or oci://…/CHART.",
    )
    chart = forms.CharField(required=False, max_length=200, help_text="Its name, if the URL is a chart repository's.")
    kind = forms.ChoiceField(
        help_text="A Bundle stays inside its namespace. CRDs and ClusterRoles need a ClusterBundle."
    )

    def __init__(self, kinds: list[Kind[Any, Any]], data: Any = None) -> None:
        super().__init__(data, label_suffix="")
        self.fields["kind"].choices = [(kind.name, kind.name) for kind in kinds]  # type: ignore[attr-defined]

    def source(self) -> Object:
        url, chart = self.cleaned_data["url"].rstrip("/"), self.cleaned_data["chart"]
        if chart:
            return {"chart": {"repository": url.removesuffix("/index.yaml"), "name": chart}}
        if url.startswith("oci://"):
            repository, _, last = url.rpartition("/")
            name, version = [*re.split("[:@]", last, maxsplit=1), ""][:2]
            return {"chart": {"repository": repository, "name": name} | ({"version": version} if version else {})}
        if browsed := _BROWSED.fullmatch(url):
            return {"git": {"url": browsed[1], "ref": browsed[2], "path": browsed[3] or "."}}
        return {"git": {"url": url}}


def name_for(source: Object) -> str:
    named = dig(source, "chart", "name") or source["git"].get("path", "").strip(".") or source["git"]["url"]
    last = re.split("[/:]", named.removesuffix(".git"))[-1]
    return re.sub("[^a-z0-9]+", "-", last.lower()).lstrip("-")[:53].rstrip("-") or "application"


def at_planned_version(document: Object, entry: Object) -> Object | None:
    """For a chart that names no version, which would follow every release, major ones too."""
    chart, planned = dig(document, "spec", "source", "chart"), dig(entry, "source", "revision")
    if not (chart and planned) or chart.get("version"):
        return None
    pinned: Object = merge_patch(document, {"spec": {"source": {"chart": {"version": planned}}}})
    return pinned


def chart_defaults(author: Author, target: Target, document: Object) -> str | None:
    """None where there is no chart, or none that can be had; the plan says why."""
    source, _ = parse(Source, dig(document, "spec", "source"))
    if source is None:
        return None
    # A private chart is for those who may plan with it.
    authorisation.require(author, Role.PLAN, target)
    fetcher, git, chart = Fetcher(access_for(target.cluster.name, target.namespace)), source.git, source.chart
    release_connection()
    try:
        if chart:
            return default_values(None, "", fetcher.chart(chart.repository, chart.name, chart.version))
        assert git
        return default_values(fetcher.snapshot(git.url, fetcher.commit(git.url, git.ref)), git.path, None)
    except SourceError:
        return None
