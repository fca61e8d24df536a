import subprocess

import pytest

from controlplane.repositories.spec import RepositorySpec
from controlplane.stack.certificates import issue
from controlplane.stack.home import Home
from controlplane.store.validation import parse
from tests.repositories.samples import AGE_KEY, KNOWN_HOSTS, PKCS8_KEY, PUBLIC_KEY, SSH_KEY

URL = "https://git.example/team"


def cleaned(field, text):
    spec, causes = parse(RepositorySpec, {"url": URL, field: text})
    assert not causes
    return spec.to_document()[field]


def problem(field, text):
    [cause] = parse(RepositorySpec, {"url": URL, field: text})[1]
    assert cause.field == field
    return cause.message


def as_pasted(text):
    return "\ufeff# From Zoë's notes\r\n\r\n" + "\r\n".join(f"  {line} " for line in text.splitlines())


def ssh_keygen(*arguments):
    return subprocess.run(["ssh-keygen", "-q", *arguments], check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("field", "text"),
    [
        ("sshKey", SSH_KEY),
        ("ageKey", AGE_KEY * 2),
        ("knownHosts", f"{KNOWN_HOSTS}[a.example]:2222,b\t{PUBLIC_KEY} note\n@cert-authority *.example {PUBLIC_KEY}\n"),
        ("knownHosts", f"|1|c2FsdA==|aGFzaA== {PUBLIC_KEY}\n"),
    ],
    ids=["ssh", "age", "hosts", "hashed"],
)
def test_pasted_text_is_stored_as_the_clean_file(field, text):
    assert cleaned(field, as_pasted(text)) == cleaned(field, text) == text


def test_a_token_loses_its_files_newline():
    assert cleaned("password", "two words\r\n") == "two words"


def test_certificates(tmp_path):
    authority = issue(Home(tmp_path), "server").authority.read_text()
    assert cleaned("certificateAuthority", as_pasted(f"subject=CN = a\n{authority}\n{authority}")) == authority * 2
    assert "private key" in problem("certificateAuthority", authority + PKCS8_KEY)
    assert "END line" in problem("certificateAuthority", authority + authority[:200])
    assert "damaged" in problem("certificateAuthority", authority[:100] + authority[130:])


@pytest.mark.parametrize("form", ["RFC4716", "PEM", "PKCS8"])
def test_a_key_is_taken_in_each_format_but_not_with_a_passphrase(tmp_path, form):
    for name, passphrase in (("open", ""), ("locked", "some words")):
        ssh_keygen("-t", "ecdsa", "-m", form, "-a", "1", "-N", passphrase, "-f", tmp_path / name)
    assert cleaned("sshKey", (tmp_path / "open").read_text()) == (tmp_path / "open").read_text()
    assert "must have no passphrase" in problem("sshKey", (tmp_path / "locked").read_text())


def test_a_key_from_openssl_becomes_one_that_ssh_reads(tmp_path):
    (tmp_path / "key").touch(0o600)
    (tmp_path / "key").write_text(cleaned("sshKey", PKCS8_KEY))
    assert ssh_keygen("-y", "-f", tmp_path / "key").strip() == PUBLIC_KEY


MISTAKES = [
    ("url", "git.example/team", "must look like"),
    ("url", "https://user:hidden@git.example", "no credentials"),
    ("url", "https://git.example/team/*", "covers every URL below"),
    ("url", "https://git.example/team/..", "no .."),
    ("username", "user:hidden", "no colon"),
    ("password", "hidden\nhidden", "one line"),
    ("sshKey", PUBLIC_KEY, "not the .pub file"),
    ("sshKey", SSH_KEY[:60] + SSH_KEY[160:], "damaged"),
    ("knownHosts", f"# hidden\n{PUBLIC_KEY} hidden", "line 2 must be HOST TYPE KEY"),
    ("knownHosts", KNOWN_HOSTS[:-9], "line 1"),
    ("certificateAuthority", "hidden", "PEM text"),
    ("ageKey", "age1hidden", "AGE-SECRET-KEY-1"),
    ("ageKey", "# hidden", "only comments"),
    ("ageKey", AGE_KEY[:20] + AGE_KEY[20:-1][::-1], "checksum"),
]


@pytest.mark.parametrize(("field", "text", "words"), MISTAKES, ids=[words for _, _, words in MISTAKES])
def test_a_mistake_is_named_at_its_field_and_not_quoted(field, text, words):
    assert words in problem(field, text)
    assert "hidden" not in problem(field, text)


@pytest.mark.parametrize("rest", [{}, {"knownHosts": "# git.example:22 SSH-2.0"}])
def test_ssh_needs_known_hosts(rest):
    [cause] = parse(RepositorySpec, {"url": "git@git.example:team", "sshKey": SSH_KEY, **rest})[1]
    assert (cause.field, cause.message[:19]) == ("knownHosts", "is required for SSH")
