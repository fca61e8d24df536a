from django.db import models
from django.db.models.functions import Now


class Receipt(models.Model):
    """What came of a form, for whoever sends it again. Only `controlplane.dashboard.receipts` uses it."""

    digest = models.TextField(primary_key=True)
    time = models.DateTimeField(db_default=Now(), db_index=True)
    # Encrypted with a key that only the form itself gives.
    outcome = models.TextField()

    def __str__(self) -> str:
        return self.digest
