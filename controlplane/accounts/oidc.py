"""Sign-in through OpenID Connect. At each sign-in, the provider's groups decide the mapped ones here."""

from typing import Any

from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.signals import social_account_updated
from django.conf import settings
from django.contrib.auth.models import Group, User
from django.dispatch import receiver
from django.http import HttpRequest


class Adapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def save_user(self, request: HttpRequest, sociallogin: Any, form: Any = None) -> User:
        user: User = super().save_user(request, sociallogin, form)
        map_groups(sociallogin=sociallogin)
        return user


@receiver(social_account_updated)
def map_groups(sociallogin: Any, **signal_arguments: Any) -> None:
    data = sociallogin.account.extra_data
    claimed = (data.get("id_token", {}) | data.get("userinfo", {})).get(settings.OIDC_GROUPS_CLAIM) or []
    theirs = [claimed] if isinstance(claimed, str) else claimed
    for ours in set(settings.OIDC_GROUPS.values()):
        members = Group.objects.get_or_create(name=ours)[0].user_set
        is_member = any(settings.OIDC_GROUPS.get(str(name)) == ours for name in theirs)
        (members.add if is_member else members.remove)(sociallogin.user)
