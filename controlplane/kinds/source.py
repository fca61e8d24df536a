"""`spec.source`: where a kind that takes manifests gets them from, in place of `spec.objects`."""

import posixpath
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from controlplane.documents.durations import seconds_in
from controlplane.documents.values import Object, dig
from controlplane.kinds.schema import DnsLabel, DnsSubdomain, Duration, Labels, Model

SHORTEST_INTERVAL_SECONDS = 1
LONGEST_RELEASE_NAME = 53
_SCP_STYLE = re.compile(r"\w[\w.-]*@\w[\w.-]*:[^\s:]+")


def _url(*schemes: str) -> AfterValidator:
    def check(url: str) -> str:
        if "ssh" in schemes and _SCP_STYLE.fullmatch(url):
            return url
        parts = urlsplit(url)
        if parts.scheme not in schemes or not parts.hostname or not url.isprintable() or " " in url:
            raise ValueError(f"must be a URL that starts with {' or '.join(f'{one}://' for one in schemes)}")
        if parts.password or (parts.username and parts.scheme != "ssh"):
            raise ValueError("must hold no credentials; a superuser registers those as a repository")
        if parts.query or parts.fragment or parts.port == 0:
            raise ValueError("must hold no ? or #, and no port 0")
        return url

    return AfterValidator(check)


def _path(path: str) -> str:
    if not path.isprintable() or posixpath.normpath(path.lstrip("/")).split("/")[0] == "..":
        raise ValueError("must be a path inside the repository")
    return path


def _matching(pattern: str, problem: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(problem)
        return text

    return AfterValidator(check)


def _interval(duration: str) -> str:
    if seconds_in(duration) < SHORTEST_INTERVAL_SECONDS:
        raise ValueError(f"must be at least {SHORTEST_INTERVAL_SECONDS}s")
    return duration


Text = Annotated[str, Field(max_length=2000)]
Ref = Annotated[Text, _matching(r"(?!-)(?!.*\.\.)[^\x00-\x20\x7f~^:?*\[\\]+", "must be a branch, a tag or a commit")]
ChartName = Annotated[Text, _matching(r"\w[\w.-]*(/\w[\w.-]*)*", "must be a chart's name, as in podinfo")]
Variable = Annotated[str, _matching(r"[_a-zA-Z][_a-zA-Z0-9]*", "must be letters, digits and _, as in cluster_name")]


class GitSource(Model):
    url: Annotated[Text, _url("https", "ssh", "http")]
    """Such as https://git.example/shop.git or git@git.example:shop.git."""
    ref: Ref = "HEAD"
    """A branch, a tag or a whole commit id. By default, the default branch."""
    path: Annotated[Text, AfterValidator(_path)] = "."
    """The folder that holds plain files, a kustomization or a chart."""

    @property
    def folder(self) -> str:
        """The path in its shortest form, which is empty for the top."""
        return posixpath.normpath(f"/{self.path.lstrip('/')}")[1:]


class ChartSource(Model):
    repository: Annotated[Text, _url("https", "oci", "http")]
    """Such as https://charts.example or oci://registry.example/charts."""
    name: ChartName
    version: Text = "*"
    """A version, or a range such as 1.2.x. By default, the latest release."""


class Directory(Model):
    recurse: bool = True
    include: list[Text] | None = Field(None, max_length=100)
    """Patterns such as prod/*.yaml. By default, every .yaml, .yml and .json file."""
    exclude: list[Text] | None = Field(None, max_length=100)


class DataReference(Model):
    kind: Literal["ConfigMap", "Secret"]
    name: DnsSubdomain
    """In the bundle's namespace."""
    optional: bool = False


class ValuesReference(DataReference):
    key: Text = "values.yaml"
    target_path: Text | None = None
    """Where the key's text goes as one value, such as auth.password. Without it, the key holds YAML."""


class Helm(Model):
    release_name: Annotated[DnsSubdomain, Field(max_length=LONGEST_RELEASE_NAME)] | None = None
    """By default the bundle's name."""
    values_files: list[Text] | None = Field(None, max_length=100)
    """Relative to git.path, or to the repository's top with a leading /. Without git, files of the chart."""
    values_from: list[ValuesReference] | None = Field(None, max_length=100)
    """Over valuesFiles."""
    values: dict[str, Any] | None = None
    """Over valuesFrom."""
    secret_values: dict[str, Any] | None = None
    """Over values. They are sealed."""
    skip_crds: bool | None = None
    """Leave out the chart's crds folder."""


class Image(Model):
    name: Text
    new_name: Text | None = None
    new_tag: Text | None = None
    digest: Text | None = None


class PatchTarget(Model):
    group: Text | None = None
    version: Text | None = None
    kind: Text | None = None
    name: Text | None = None
    namespace: Text | None = None
    label_selector: Text | None = None
    annotation_selector: Text | None = None


class Patch(Model):
    patch: str
    """A strategic merge patch or a JSON patch, as YAML text."""
    target: PatchTarget | None = None


class Kustomize(Model):
    images: list[Image] | None = Field(None, max_length=1000)
    patches: list[Patch] | None = Field(None, max_length=1000)
    components: list[Text] | None = Field(None, max_length=100)
    """Folders, relative to git.path."""
    namespace: DnsLabel | None = None
    """Moves every object there, also one that names another."""
    name_prefix: Text | None = None
    name_suffix: Text | None = None
    labels: Labels | None = None
    """Added to each object's own, and to no selector."""
    annotations: dict[str, str] | None = None


class Source(Model):
    git: GitSource | None = None
    chart: ChartSource | None = None
    """Beside it, git supplies valuesFiles."""
    directory: Directory | None = None
    """Which plain files count."""
    helm: Helm | None = None
    kustomize: Kustomize | None = None
    """Also over plain files and a chart's output."""
    substitute: dict[Variable, str] | None = None
    """Values for ${name}. Without it and substituteFrom, nothing is substituted."""
    substitute_from: list[DataReference] | None = Field(None, max_length=100)
    interval: Annotated[Duration, AfterValidator(_interval)] = "1m"
    """How often the repository is asked."""

    @model_validator(mode="after")
    def _names_a_repository(self) -> Self:
        if not (self.git or self.chart):
            raise ValueError("needs git or chart")
        return self


class SourceStatus(Model):
    revision: str = ""
    """The commit or chart version in force."""
    digest: str | None = None
    """Of a chart."""
    author: str | None = None
    subject: str | None = None
    rolled_back: bool | None = None
    """A rollback holds until the source next changes."""


def secret_values_in(spec: Object) -> Iterator[tuple[str, ...]]:
    """For `Kind.sensitive`. Each leaf is sealed on its own, so that a diff or a patch can name one."""

    def leaves(value: Any, *path: str) -> Iterator[tuple[str, ...]]:
        if isinstance(value, dict):
            for key, item in value.items():
                yield from leaves(item, *path, key)
        elif value is not None:
            yield path

    return leaves(dig(spec, "source", "helm", "secretValues"), "source", "helm", "secretValues")
