"""Files that the real sops encrypted, for keys that are made here."""

import base64
import json
import textwrap

import pytest

from controlplane.sources.access import Access
from controlplane.sources.rendering.sops import decrypted
from tests.support import rendering
from tests.support.fetching import failure, own_cache  # noqa: F401
from tests.support.rendering import AgeKey, by_name, kustomization, manifest
from tests.support.repositories import Server

git_server, shop = rendering.git_server, rendering.shop

KEY, OTHER_KEY = AgeKey(), AgeKey()


def secret(name, password):
    return manifest(name, "Secret", {"labels": {"team": "payments"}}, stringData={"password": password})


@pytest.fixture(scope="module")
def encrypted():
    return KEY.encrypt(secret("db", "swordfish"), only="^stringData$")


def opened(text, name="file", key=KEY.secret):
    plain, secrets = decrypted(name, text.encode(), key)
    return plain.decode(errors="replace"), secrets


@pytest.mark.parametrize(
    ("form", "plain", "secrets"),
    [
        (
            "yaml",
            "a:\n    # Why.\n    - one\n    - 22\nb_unencrypted: open\n---\nc: true\nd: two\n",
            {"one", "22", "two"},
        ),
        ("json", '{\n\t"a": {\n\t\t"b": "one"\n\t},\n\t"c_unencrypted": "open"\n}\n', {"one"}),
        ("dotenv", '# Why.\nA=one\nB_unencrypted=open\nC="two"\n', {"one", '"two"', "two"}),
        ("ini", "[a]\nb = one\n\n[c]\nb_unencrypted = open\n", {"one"}),
        ("binary", "A=one\n", {"A=one\n", "one"}),
    ],
)
def test_each_format_is_told_by_its_content(form, plain, secrets):
    text = KEY.encrypt(plain, form)
    assert opened(text) == (plain, secrets)
    saved_on_windows = "\ufeff" + text.replace("\n", "\r\n").rstrip()
    assert opened(saved_on_windows, key=f"# Old.\n{OTHER_KEY.secret}\n{KEY.secret}\n") == (plain, secrets)


def test_plain_content_passes_as_it_is(encrypted):
    for content in (b"\xff\xfe\x00", b"sops: {mac: a}\r\n", textwrap.indent(encrypted, "# ").encode()):
        assert decrypted("file", content, "") == (content, set())


def test_empty_documents_and_text_like_a_separator_hide_no_secret():
    text = KEY.encrypt("---\n# Only this.\n---\na: |\n  one\n  ---\n  two\n---\n---\nb: three\n---\n")
    assert opened(text)[1] == {"one\n---\ntwo\n", "three"}


def test_an_objects_kind_and_name_are_no_secrets():
    assert opened(KEY.encrypt(secret("db", "swordfish")))[1] == {"swordfish", "payments"}


def test_files_that_were_joined_are_decrypted_one_by_one(shop, encrypted):
    shop.age_keys[shop.repository.url] = KEY.secret
    joined = "---\n".join(
        ["", encrypted, manifest("plain"), KEY.encrypt(secret("mail", "hunter22"), only="^stringData$")]
    )
    rendered = shop({"all.yaml": joined})
    assert [one.content.get("stringData") for one in rendered.documents] == [
        {"password": "swordfish"},
        None,
        {"password": "hunter22"},
    ]
    assert rendered.secrets == {"swordfish", "hunter22"}


def test_what_cannot_be_decrypted_is_refused_with_the_files_name(encrypted):
    for text, key, problem in [
        (encrypted, "", "its repository has no age key; a superuser registers one"),
        (encrypted, OTHER_KEY.secret, "none of the repository's age keys opens it"),
        (encrypted.replace("payments", "billing"), KEY.secret, "it was changed after it was encrypted"),
        (encrypted.partition("sops:")[0], KEY.secret, "its sops metadata is missing"),
        (encrypted.replace("lastmodified", "modified"), KEY.secret, "its sops metadata is missing or damaged"),
        (encrypted.replace("BEGIN AGE", "BEGIN PGP"), KEY.secret, "it has no age recipient"),
    ]:
        expected = f"DecryptionFailed: db.yaml is encrypted with SOPS and cannot be decrypted: {problem}"
        assert failure(opened, text, "db.yaml", key).startswith(expected)


def test_sops_asks_no_key_service_that_a_file_names(encrypted, monkeypatch):
    monkeypatch.setenv("VAULT_TOKEN", "ours")
    with Server() as vault:
        entry = {"vault_address": vault.origin, "engine_path": "a", "key_name": "b", "enc": "c"}
        entry["created_at"] = "2026-01-01T00:00:00Z"
        text = encrypted.replace("sops:\n", f"sops:\n    hc_vault: {json.dumps([entry])}\n")
        assert opened(text)[1] == {"swordfish"}
        assert "none of the repository's age keys" in failure(opened, text, "db.yaml", OTHER_KEY.secret)
        assert not vault.requests


def test_a_kustomizations_files_are_decrypted_wherever_they_stand(shop, encrypted):
    remote = shop.server.repository()
    remote.commit(
        {
            "kustomization.yaml": kustomization(resources=["a.yaml"]),
            "a.yaml": OTHER_KEY.encrypt(secret("mail", "hunter22"), only="^stringData$"),
        }
    )
    generator = {
        "name": "made",
        "envs": ["a.env"],
        "files": ["key=../key.enc"],
        "options": {"disableNameSuffixHash": True},
    }
    files = {
        "kustomization.yaml": kustomization(
            resources=["db.yaml", remote.url], components=["part"], patches=[{"path": "patch.yaml"}]
        ),
        "db.yaml": encrypted,
        "patch.yaml": KEY.encrypt(manifest("db", "Secret", stringData={"user": "accountant"}), only="^stringData$"),
        "part/kustomization.yaml": kustomization(kind="Component", secretGenerator=[generator]),
        "part/a.env": KEY.encrypt("TOKEN=letmein\n", "dotenv"),
        "key.enc": KEY.encrypt(b"\xff\x00\xfe", "binary"),
    }
    # The bundle's key is not tried on what another repository holds.
    shop.age_keys[shop.repository.url] = f"{KEY.secret}\n{OTHER_KEY.secret}"
    assert f"{remote.url}//a.yaml is encrypted with SOPS and cannot be decrypted" in shop.failure(files)
    shop.age_keys[remote.url] = OTHER_KEY.secret
    objects = by_name(rendered := shop())
    assert objects["db"]["stringData"] == {"password": "swordfish", "user": "accountant"}
    assert objects["mail"]["stringData"] == {"password": "hunter22"}
    assert objects["made"]["data"] == {"TOKEN": base64.b64encode(b"letmein").decode(), "key": "/wD+"}
    assert rendered.secrets == {"swordfish", "accountant", "hunter22", "letmein", "/wD+"}


def test_ciphertext_is_refused_by_whatever_route_it_came(shop, encrypted):
    value = encrypted.partition("password: ")[2].partition("\n")[0]
    wrapped = base64.encodebytes(encrypted.encode()).decode()
    files = {
        "db.yaml": encrypted,
        "encoded/a.yaml": manifest("a", "Secret", data={"file": wrapped}),
        "twice/kustomization.yaml": kustomization(secretGenerator=[{"name": "a", "files": ["a.txt"]}]),
        "twice/a.txt": f"x\n{wrapped}",
        "plain/a.yaml": manifest("a", data={"a": "${a}"}),
    }
    shop.age_keys[shop.repository.url] = KEY.secret
    assert shop.failure(files, "encoded").startswith(
        "DecryptionFailed: encoded/a.yaml, document 1, line 1: Secret a holds SOPS ciphertext, which is never applied."
    )
    assert "holds SOPS ciphertext" in shop.failure(path="twice")
    assert "holds SOPS ciphertext" in shop.failure(path="plain", variables={"a": value})
    assert "holds SOPS ciphertext" in shop.failure(
        path="plain", kustomize={"patches": [{"patch": manifest("a", data={"b": value})}]}
    )


def test_no_error_quotes_a_decrypted_value(shop):
    shop.age_keys[shop.repository.url] = KEY.secret
    test = {"patch": "- {op: copy, from: /data/a, path: /data/a/b}", "target": {"name": "a"}}
    files = {
        "list/kustomization.yaml": kustomization(resources=["a.yaml"], patches=[test]),
        "list/a.yaml": KEY.encrypt(manifest("a", data={"a": "swordfish"}), only="^data$"),
        "patch/kustomization.yaml": kustomization(patches=[{"path": "a.yaml"}]),
        "patch/a.yaml": KEY.encrypt("password: swordfish"),
        "dollar/a.yaml": KEY.encrypt(secret("a", "a$$b${swordfish}"), only="^stringData$"),
    }
    shop.latest = shop.snapshot(files)
    for path in ("list", "patch", "dollar"):
        message = shop.failure(path=path, variables={})
        assert message.startswith(f"RenderFailed: {path}/")
        assert "swordfish" not in message
    assert "a$bc" in shop(path="dollar", variables={"swordfish": "c"}).secrets


def test_a_strangers_base_cannot_have_our_files_decrypted_by_naming_them(shop, encrypted, monkeypatch):
    ours, other = shop.server.repository(), shop.server.repository()
    ours.commit({"kustomization.yaml": kustomization(resources=["db.yaml"]), "db.yaml": encrypted})
    names_ours = {"kustomization.yaml": kustomization(resources=[ours.url])}
    other.commit(names_ours)
    shop.age_keys[ours.url] = KEY.secret
    assert shop(names_ours).secrets == {"swordfish"}
    refusal = "it is named by a remote base without that age key, or by a repository that is not registered"
    assert shop.failure({"kustomization.yaml": kustomization(resources=[ours.url, other.url])}).endswith(refusal)
    shop.age_keys[other.url] = KEY.secret
    assert shop({"kustomization.yaml": kustomization(resources=[other.url])}).secrets == {"swordfish"}

    shop.latest, registered = shop.snapshot(names_ours), shop._access_for
    monkeypatch.setattr(shop, "_access_for", lambda url: Access() if url == shop.repository.url else registered(url))
    assert shop.failure().endswith(refusal)
