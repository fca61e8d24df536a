"""A seccomp filter for what Landlock leaves open: UDP, Unix sockets, and other processes' memory."""

import ctypes
import errno
import os
import platform
import socket
import struct
import sys

_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
# On each of those.
_NUMBERS = {
    "socket": (41, 198),
    "socketpair": (53, 199),
    "listen": (50, 201),
    "sendto": (44, 206),
    "sendmsg": (46, 211),
    "sendmmsg": (307, 269),
    "setsid": (112, 157),
    "setpgid": (109, 154),
    "truncate": (76, 45),
    "ptrace": (101, 117),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    "keyctl": (250, 219),
    "io_uring_setup": (425, 425),
    "pidfd_getfd": (438, 438),
}
# io_uring opens sockets without `socket`, and Landlock before Linux 6.2 lets any file be truncated by name.
_NEVER = (
    "listen",
    "io_uring_setup",
    "truncate",
    "setsid",
    "ptrace",
    "process_vm_readv",
    "process_vm_writev",
    "pidfd_getfd",
    "keyctl",
)
_X32_CALLS = 0x40000000
_SOCKET_TYPE = 0xF
_MSG_FASTOPEN = 0x20000000
_PR_GET_SECCOMP, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _MODE_FILTER = 21, 22, 38, 2

# Classic BPF, over the kernel's `struct seccomp_data`.
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16

_libc = ctypes.CDLL(None, use_errno=True)


class _Filter(ctypes.Structure):
    _fields_ = [("length", ctypes.c_ushort), ("steps", ctypes.c_char_p)]


def _step(code: int, operand: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("=HBBI", code, skip_if_true, skip_if_false, operand)


_ALLOW, _DENY = _step(_RETURN, 0x7FFF0000), _step(_RETURN, 0x00050000 | errno.EACCES)


def is_supported() -> bool:
    is_known = sys.platform == "linux" and platform.machine() in _ARCHITECTURES and sys.maxsize > 2**32
    return is_known and _libc.prctl(_PR_GET_SECCOMP) >= 0


def restrict_thread(with_tcp: bool, group: int) -> None:
    """For good. It also gives up gaining privileges, which Landlock requires too."""
    steps = _steps(with_tcp, group)
    program = _Filter(len(steps), b"".join(steps))
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    _prctl(_PR_SET_SECCOMP, _MODE_FILTER, ctypes.addressof(program))


def _steps(with_tcp: bool, group: int) -> list[bytes]:
    stream = _require(1, socket.SOCK_STREAM, mask=_SOCKET_TYPE)
    # Landlock's ports bind neither other stream protocols nor Fast Open, which connects by sending.
    tcp = [*_require(0, socket.AF_INET, socket.AF_INET6), *stream, *_require(2, 0, socket.IPPROTO_TCP)]
    rules = {name: [_DENY] for name in _NEVER} | {
        "socket": [*tcp, _ALLOW] if with_tcp else [_DENY],
        # One of a pair of datagram sockets can still send to any path.
        "socketpair": [*stream, _ALLOW],
        # Nothing leaves the process group, which is killed at the time limit.
        "setpgid": [*_require(1, group), _ALLOW],
        "sendto": [*_require(3, 0, mask=_MSG_FASTOPEN), _ALLOW],
        "sendmsg": [*_require(2, 0, mask=_MSG_FASTOPEN), _ALLOW],
        "sendmmsg": [*_require(3, 0, mask=_MSG_FASTOPEN), _ALLOW],
    }
    machine = platform.machine()
    steps = [_step(_LOAD, _ARCHITECTURE), _step(_IF_EQUAL, _ARCHITECTURES[machine], 1), _DENY]
    steps += [_step(_LOAD, _NUMBER), _step(_IF_AT_LEAST, _X32_CALLS, 0, 1), _DENY]
    for name, rule in rules.items():
        steps += [_step(_IF_EQUAL, _NUMBERS[name][list(_ARCHITECTURES).index(machine)], 0, len(rule)), *rule]
    return [*steps, _ALLOW]


def _require(argument: int, *values: int, mask: int = 0xFFFFFFFF) -> list[bytes]:
    """Denies the call unless that argument has one of the values."""
    tests = [_step(_IF_EQUAL, value, len(values) - index) for index, value in enumerate(values)]
    return [_step(_LOAD, _ARGUMENTS + 8 * argument), _step(_AND, mask), *tests, _DENY]


def _prctl(option: int, first: int, second: int = 0) -> None:
    if _libc.prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0))):
        raise OSError(ctypes.get_errno(), f"seccomp: {os.strerror(ctypes.get_errno())}")
