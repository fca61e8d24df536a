"""The FirewallDeployment's spec and status."""

from ipaddress import ip_address, ip_interface
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from reconcilers import Context, LabelKey, Labels, Model, seconds_in

GROUP = "firewall.metal-stack.io"
RECONCILE = f"{GROUP}/reconcile"
MAINTAIN = f"{GROUP}/maintain"
ROLL_SET = f"{GROUP}/roll-set"
REVISION = f"{GROUP}/revision"
NO_CONTROLLER_CONNECTION = f"{GROUP}/no-controller-connection"


def _address(text: str) -> str:
    try:
        ip_address(text.replace("%", " "))
    except ValueError:
        raise ValueError("must be an IP address") from None
    return text


def _prefix(text: str) -> str:
    try:
        ip_interface(text.replace("%", " ") if text.partition("/")[2].isdecimal() else "")
    except ValueError:
        raise ValueError("must be a CIDR such as 10.0.0.0/8") from None
    return text


def _url(text: str) -> str:
    if any(character.isspace() for character in text) or not (text.startswith("/") or urlsplit(text).scheme):
        raise ValueError("must be an absolute URL or path")
    return text


def _interval(text: str) -> str:
    if seconds_in(text) <= 0:
        raise ValueError("must be above zero")
    return text


def _not_offered(enabled: bool) -> bool:
    if enabled:
        raise ValueError("automatic image updates are not supported; change template.spec.image instead")
    return enabled


Required = Annotated[str, Field(min_length=1)]
Prefix = Annotated[str, AfterValidator(_prefix)]
Url = Annotated[str, AfterValidator(_url)]


class EgressRule(Model):
    network_id: Required = Field(alias="networkID")
    ips: list[Annotated[str, AfterValidator(_address)]] = []


class RateLimit(Model):
    network_id: Required = Field(alias="networkID")
    rate: int = Field(0, ge=0, lt=2**32)
    """In MiB/s."""


class AllowedNetworks(Model):
    ingress: list[Prefix] | None = None
    egress: list[Prefix] | None = None


class FirewallSpec(Model):
    size: Required
    """The machine size. A change rolls the set."""
    image: Required
    """The operating system image. A change rolls the set."""
    networks: list[Required] = Field(min_length=1)
    """The networks to join. A change, order aside, rolls the set."""
    partition: Required
    """Where the machines stand. It cannot change."""
    project: Required
    """Whose machines they are. It cannot change."""
    controller_version: Required
    controller_url: Url = Field(alias="controllerURL")
    nftables_exporter_version: str | None = None
    nftables_exporter_url: Url | None = Field(None, alias="nftablesExporterURL")
    interval: Annotated[str, AfterValidator(_interval)] = "10s"
    """How often the firewall's agent reconciles."""
    egress_rules: list[EgressRule] | None = None
    rate_limits: list[RateLimit] | None = None
    internal_prefixes: list[Prefix] | None = None
    allowed_networks: AllowedNetworks | None = None
    dns_port: int | None = Field(None, ge=0, le=65535)
    """It cannot change, nor be set later."""
    dns_server_address: str | None = None
    dry_run: bool | None = None
    ipv4_rule_file: str | None = None
    log_accepted_connections: bool | None = None
    ssh_public_keys: list[str] = []
    """By default, id_rsa.pub from the Secret that the operator names."""
    userdata: str | None = None
    """Your own Ignition config, which is sealed. By default one is generated, with the agent's tokens."""


class TemplateMetadata(Model):
    labels: Labels = {}
    annotations: dict[LabelKey, str] | None = None


class Template(Model):
    metadata: TemplateMetadata = TemplateMetadata()
    """For the Firewalls. It cannot change."""
    spec: FirewallSpec


class AutoUpdate(Model):
    machine_image: Annotated[bool, AfterValidator(_not_offered)] = False
    """Not supported; it must be false."""


class DeploymentSpec(Model):
    strategy: Literal["RollingUpdate", "Recreate"] = "RollingUpdate"
    """Whether the old set serves until the new one is ready, or goes first."""
    replicas: int = Field(1, ge=0, le=4)
    """How many firewalls to run."""
    selector: Labels | None = None
    """By default the template's labels. It cannot change."""
    auto_update: AutoUpdate = AutoUpdate()
    template: Template


class DeploymentStatus(Model):
    target_replicas: int = 0
    ready_replicas: int = 0
    progressing_replicas: int = 0
    unhealthy_replicas: int = 0
    observed_revision: int = 0


Deployment = Context[DeploymentSpec, DeploymentStatus]
