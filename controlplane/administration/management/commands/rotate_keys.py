from typing import Any

from django.db import transaction

from controlplane import crypto
from controlplane.clusters.models import Cluster
from controlplane.commands import ConfiguredCommand
from controlplane.store.models import Installation, SealedValue

ENCRYPTED: list[tuple[Any, str]] = [
    (Installation, "encrypted_digest_key"),
    (Cluster, "encrypted_credentials"),
    (SealedValue, "encrypted"),
]


class Command(ConfiguredCommand):
    help = "Encrypt everything anew with the first of CONTROLPLANE_ENCRYPTION_KEYS, so that the others can go."

    def handle(self, *args: Any, **options: Any) -> str:
        count = 0
        for model, column in ENCRYPTED:
            for pk in list(model.objects.values_list("pk", flat=True)):
                with transaction.atomic():
                    row = model.objects.select_for_update(no_key=True).filter(pk=pk)
                    for encrypted in row.values_list(column, flat=True):
                        count += row.update(**{column: crypto.encrypt(crypto.decrypt(encrypted))})
        return f"Encrypted {count} values with the first key."
