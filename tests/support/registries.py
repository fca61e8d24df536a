from datetime import timedelta

from django.contrib.auth.models import Group, User
from django.utils import timezone

from controlplane.accounts.access import Access
from controlplane.accounts.models import Grant, Token
from controlplane.clusters.models import Cluster
from controlplane.notifications.models import Notifier
from controlplane.repositories.models import Repository, Secrets


def fill(numbers):
    """For each number a cluster, and a person with a group, a grant, a token, a repository and a notifier there."""
    now = timezone.now()
    for number in numbers:
        cluster = Cluster.objects.create(
            name=f"site-{number:04}",
            labels={"env": "prod" if number % 2 else "staging"},
            paused="" if number else "Moving racks",
            next_probe_at=now + timedelta(days=1),
        )
        user, here = User.objects.create(username=f"person-{number}"), {"clusters": [cluster.name]}
        user.groups.add(Group.objects.create(name=f"team-{number}"))
        Grant.objects.create(user=user, role="admin", cluster=cluster)
        token = Token(user=user, name=f"deploy-{number}", role="edit", cluster=cluster)
        token.expires_at = now + timedelta(days=10 * number)
        token.new_secret()
        token.save()
        repository = Repository(name=f"repository-{number}", url=f"https://git.example/{number}", **here)
        repository.set_secrets(Secrets(password="secret"))
        repository.save()
        authority = {"name": user.username} | Access.of(user).remembered()
        Notifier.objects.create(
            name=f"notifier-{number}", receiver="Slack", is_trusted=False, authority=authority, **here
        )
