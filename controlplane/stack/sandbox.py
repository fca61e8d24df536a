"""The embedded clusters: real Kubernetes control planes without nodes."""

import signal
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from controlplane.clusters.endpoint import Credentials, Endpoint
from controlplane.clusters.errors import ClusterError
from controlplane.clusters.kubeconfig import kubeconfig_for
from controlplane.clusters.transport import Transport
from controlplane.documents.writing import to_yaml
from controlplane.stack import certificates, tools
from controlplane.stack.errors import StackError
from controlplane.stack.home import LOOPBACK, Home, is_free
from controlplane.stack.supervisor import Service, Supervisor

NAME = "sandbox"
# Each takes about 400 MB of memory.
MOST = 10
_REGIONS = ("eu", "us", "asia")
CONTROLLERS = (
    "deployment,replicaset,statefulset,daemonset,job,ttl-after-finished,namespace,garbagecollector,"
    "serviceaccount,serviceaccount-token,clusterrole-aggregation,pvc-protection,endpointslice"
)


def _flags(**values: object) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]


def _numbered(name: str, number: int) -> str:
    return name if number == 1 else f"{name}-{number}"


def name_of(number: int) -> str:
    return _numbered(NAME, number)


def kubeconfig_of(home: Home, number: int) -> Path:
    """The servers' own copy, which stays right if someone switches context in DIR/kubeconfig."""
    return home.path / f"secrets/{name_of(number)}.kubeconfig"


def first_labels(number: int) -> dict[str, str]:
    """The canary is the second, so that a lone sandbox is in the wave that asks for approval."""
    region = _REGIONS[(number - 1) % len(_REGIONS)]
    return {"sandbox": "true", "tier": "apps", "env": "staging" if number == 2 else "prod", "region": region}


def numbers_in(home: Home, wanted: int | None = None) -> range:
    """Of those that have data in the folder, or of more."""
    held = max((one for one in range(2, MOST + 1) if (home.path / _numbered("etcd", one)).exists()), default=1)
    if wanted and wanted < held:
        raise StackError(
            f"{home.path} has {held} clusters, so --clusters {wanted} would leave some out. Drop the option, or give "
            f"another --dir. To be rid of {name_of(held)}, remove it under Clusters, stop, and delete "
            f"{home.path / _numbered('etcd', held)}."
        )
    return range(1, (wanted or held) + 1)


def start(supervisor: Supervisor, sandboxes: Sequence["Sandbox"], *others: Service) -> None:
    """Side by side, and the other servers with the first stage."""
    supervisor.start(*others, *(one.etcd() for one in sandboxes))
    supervisor.start(*(one.api_server() for one in sandboxes))
    supervisor.start(*(one.controller_manager() for one in sandboxes))


class Sandbox:
    """The first one's files, ports and processes have no number."""

    def __init__(self, home: Home, number: int = 1) -> None:
        self.name = name_of(number)
        self._home, self._number = home, number
        self._serving = certificates.issue(home, self._own("kube-apiserver"))
        self._etcd = certificates.issue(home, self._own("etcd"))
        self._account_key = certificates.private_key(home, self._own("service-accounts"))
        self.endpoint = Endpoint(
            f"https://{LOOPBACK}:{self._port('kube-apiserver')}",
            self._serving.authority.read_text(),
            credentials=Credentials(token=home.password(f"{self.name}-token")),
        )
        self.kubeconfig = kubeconfig_of(home, number)
        home.write(str(self.kubeconfig), to_yaml(kubeconfig_for({self.name: self.endpoint})))

    @cached_property
    def programs(self) -> Path:
        return tools.programs(tools.KUBERNETES)

    def etcd(self) -> Service:
        port = self._port("etcd")
        clients, peers = f"https://{LOOPBACK}:{port}", f"https://{LOOPBACK}:{self._port('etcd-peer')}"
        # Whoever reaches etcd owns the cluster, so both ports want a client certificate.
        tls = {
            "cert_file": self._etcd.certificate,
            "key_file": self._etcd.key,
            "trusted_ca_file": self._etcd.authority,
            "client_cert_auth": "true",
        }
        flags = _flags(
            data_dir=self._home.folder(self._own("etcd")),
            listen_client_urls=clients,
            advertise_client_urls=clients,
            listen_peer_urls=peers,
            initial_advertise_peer_urls=peers,
            initial_cluster=f"default={peers}",
            logger="zap",
            log_level="warn",
            **tls,
            **{f"peer_{name}": value for name, value in tls.items()},
        )
        return Service(self._own("etcd"), [self.programs / "etcd", *flags], lambda: not is_free(port))

    def api_server(self) -> Service:
        tokens = f"{self.endpoint.credentials.token},admin,admin,system:masters\n"
        flags = _flags(
            bind_address=LOOPBACK,
            advertise_address=LOOPBACK,
            secure_port=self._port("kube-apiserver"),
            endpoint_reconciler_type="none",
            tls_cert_file=self._serving.certificate,
            tls_private_key_file=self._serving.key,
            etcd_servers=f"https://{LOOPBACK}:{self._port('etcd')}",
            etcd_cafile=self._etcd.authority,
            etcd_certfile=self._etcd.certificate,
            etcd_keyfile=self._etcd.key,
            authorization_mode="RBAC",
            token_auth_file=self._home.write(f"secrets/{self.name}-tokens.csv", tokens),
            service_account_issuer="https://kubernetes.default.svc",
            service_account_key_file=self._account_key,
            service_account_signing_key_file=self._account_key,
            service_cluster_ip_range="10.96.0.0/16",
            allow_privileged="true",
            # It needs a newer etcd than 3.4, and fills the log without one.
            feature_gates="SizeBasedListCostEstimate=false",
            # A webhook's Service is then reached by its endpoints, of which there are none, not by its IP.
            enable_aggregator_routing="true",
        )
        # It keeps no state, and a graceful stop waits up to a minute for open watches.
        command: list[str | Path] = [self.programs / "kube-apiserver", *flags]
        return Service(self._own("kube-apiserver"), command, self._is_ready, stop_signal=signal.SIGKILL)

    def controller_manager(self) -> Service:
        flags = _flags(
            kubeconfig=self.kubeconfig,
            service_account_private_key_file=self._account_key,
            root_ca_file=self._serving.authority,
            leader_elect="false",
            secure_port=0,
            controllers=CONTROLLERS,
            kube_api_qps=200,
            kube_api_burst=400,
        )
        return Service(self._own("kube-controller-manager"), [self.programs / "kube-controller-manager", *flags])

    def _own(self, name: str) -> str:
        return _numbered(name, self._number)

    def _port(self, name: str) -> int:
        return self._home.port(self._own(name))

    def _is_ready(self) -> bool:
        transport = Transport(self.endpoint)
        try:
            transport.variant("", read_seconds=2).text("/readyz", {})
            transport.request("GET", "/api/v1/namespaces/default", read_seconds=2)
        except ClusterError:
            return False
        return True
