"""What a superuser says about a repository."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from controlplane.documents.values import Object
from controlplane.kinds.schema import DnsLabel, Model
from controlplane.repositories import pasted
from controlplane.sources.urls import locate

SECRET: Object = {"format": "password"}
_LINES: Object = {"format": "pem"}

Line = Annotated[str, Field(max_length=16_000), AfterValidator(pasted.one_line)]
Key = Annotated[str, Field(max_length=64_000)]
File = Annotated[str, Field(max_length=1_000_000)]
Authority = Annotated[File, AfterValidator(pasted.certificates), Field(json_schema_extra=_LINES)]


def _prefix(text: str) -> str:
    url = pasted.one_line(text)
    locate(url)
    if set(url) & set("?#* "):
        raise ValueError("must hold no ?, #, * or space; it covers every URL below it")
    return url


def _username(name: str) -> str:
    if ":" in name:
        raise ValueError("must hold no colon; the password has its own field")
    return name


class RepositorySpec(Model):
    """A secret that is left out stays as it is stored, and an empty one is removed."""

    url: Annotated[str, Field(max_length=2000), AfterValidator(_prefix)]
    """A prefix, such as https://git.example/team, git@git.example:team or oci://registry.example."""
    username: Annotated[Line, AfterValidator(_username)] = ""
    password: Line | None = Field(None, json_schema_extra=SECRET, repr=False)
    """Or an access token."""
    ssh_key: Annotated[Key, AfterValidator(pasted.ssh_key)] | None = Field(None, json_schema_extra=SECRET, repr=False)
    """A private key without a passphrase."""
    known_hosts: Annotated[File, AfterValidator(pasted.known_hosts)] = Field("", json_schema_extra=_LINES)
    """Required for SSH: the server's keys, as ssh-keyscan prints them."""
    certificate_authority: Authority = ""
    """PEM text, for a server that the system's authorities do not vouch for."""
    age_key: Annotated[Key, AfterValidator(pasted.age_keys)] | None = Field(None, json_schema_extra=SECRET, repr=False)
    """For files encrypted with SOPS: one or more private keys, as age-keygen writes them."""
    webhook_secret: Line | None = Field(None, json_schema_extra=SECRET, repr=False)
    """What the Git server signs its pushes with. Without it, the webhook refuses everything."""
    clusters: list[DnsLabel] = Field([], max_length=10_000)
    """Those whose bundles may use it. By default, all."""
    namespaces: list[DnsLabel] = Field([], max_length=10_000)
    """Those whose Bundles may use it, which shuts out ClusterBundles. By default, all."""

    @model_validator(mode="before")
    @classmethod
    def _check_absent_known_hosts_too(cls, data: Any) -> Any:
        """With `validate_default`, the error would name the attribute and not the document's field."""
        return data | {"knownHosts": ""} if isinstance(data, dict) and data.get("knownHosts") is None else data

    @field_validator("known_hosts")
    @classmethod
    def _ssh_needs_them(cls, known_hosts: str, info: ValidationInfo) -> str:
        if not known_hosts and "url" in info.data and locate(info.data["url"]).scheme == "ssh":
            raise ValueError("is required for SSH; `ssh-keyscan HOST` prints it")
        return known_hosts
