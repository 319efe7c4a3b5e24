"""A JSON-lines program that does what each task's ID names, and then calls Bedrock.

For any other task it computes for $COMPUTE seconds.
"""

import asyncio
import contextlib
import ctypes
import http.client
import json
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future

WAIT = 3
MODEL = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
libc = ctypes.CDLL(None, use_errno=True)
never, _ = os.pipe()
actions: dict[str, Callable[[], object]] = {}


def action(function: Callable[[], object]) -> Callable[[], object]:
    actions[function.__name__.replace("_", "-")] = function
    return function


def times(*seconds: float) -> ctypes.Array[ctypes.c_char]:
    """Consecutive timespecs."""
    return ctypes.create_string_buffer(b"".join(struct.pack("qq", int(s), round(s % 1 * 1e9)) for s in seconds))


@contextlib.contextmanager
def until_alarm() -> Iterator[None]:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
    yield
    signal.sigwait([signal.SIGALRM])
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])


def signal_soon(number: int) -> None:
    threading.Timer(1, signal.pthread_kill, [threading.get_ident(), number]).start()


# Each of these takes WAIT seconds.

actions |= {
    "sleep": lambda: time.sleep(WAIT),
    "nanosleep": lambda: libc.syscall(35, times(WAIT), None),
    "event": lambda: threading.Event().wait(WAIT),
    "asyncio": lambda: asyncio.run(asyncio.sleep(WAIT)),
    "poll": lambda: select.poll().poll(WAIT * 1000),
    "ppoll": lambda: libc.ppoll(None, 0, times(WAIT), None),
    "epoll": lambda: select.epoll().poll(WAIT),
    "sigtimedwait": lambda: signal.sigtimedwait([signal.SIGUSR2], WAIT),
    "subprocess": lambda: subprocess.run(["sh", "-c", f"sleep {WAIT}"], check=True),
}


@action
def select_empties_its_sets() -> None:
    assert select.select([never], [], [], WAIT) == ([], [], [])


@action
def future() -> None:
    with contextlib.suppress(TimeoutError):
        Future[None]().result(WAIT)


@action
def socket_timeout() -> None:
    near, _far = socket.socketpair()
    near.settimeout(WAIT)
    with contextlib.suppress(TimeoutError):
        near.recv(1)


@action
def alarm() -> None:
    with until_alarm():
        signal.alarm(100)
        assert signal.alarm(WAIT) == 100


@action
def interval_timer() -> None:
    with until_alarm():
        signal.setitimer(signal.ITIMER_REAL, 1, WAIT - 1)
    with until_alarm():
        assert abs(signal.getitimer(signal.ITIMER_REAL)[0] - (WAIT - 1)) < 0.001
    signal.setitimer(signal.ITIMER_REAL, 0)


@action
def posix_timer() -> None:
    timer = ctypes.c_void_p()
    with until_alarm():
        assert libc.timer_create(time.CLOCK_REALTIME, None, ctypes.byref(timer)) == 0
        assert libc.timer_settime(timer, 1, times(0, time.time() + WAIT), None) == 0
    assert libc.timer_delete(timer) == 0


@action
def timerfd() -> None:
    closed = libc.timerfd_create(time.CLOCK_MONOTONIC, 0)
    libc.timerfd_settime(closed, 0, times(0, 0.5), None)
    os.close(closed)
    timer = libc.timerfd_create(time.CLOCK_MONOTONIC, 0)
    assert select.select([timer], [], [], 1) == ([], [], [])
    libc.timerfd_settime(timer, 0, times(0.5, 0.5), None)
    time.sleep(WAIT - 1.25)
    assert struct.unpack("Q", os.read(timer, 8)) == (3,)
    os.read(timer, 8)
    os.close(timer)


@action
def ignored_signal() -> None:
    signal_soon(signal.SIGWINCH)
    assert libc.poll(None, 0, WAIT * 1000) == 0


@action
def handled_signal() -> None:
    signal.signal(signal.SIGUSR1, lambda *_: None)
    signal_soon(signal.SIGUSR1)
    left = times(WAIT)
    assert libc.nanosleep(left, left) == -1
    assert libc.nanosleep(left, left) == 0


@action
def forked_worker() -> None:
    if os.fork() == 0:
        time.sleep(WAIT)
        os._exit(0)
    os.wait()


@action
def every_clock() -> None:
    def read() -> list[float]:
        raw = times(0)
        libc.syscall(228, time.CLOCK_BOOTTIME, raw)
        seconds, nanoseconds = struct.unpack_from("qq", raw)
        return [time.time(), time.monotonic(), libc.time(None), seconds + nanoseconds / 1e9]

    before = read()
    time.sleep(WAIT)
    assert [round(after - start) for after, start in zip(read(), before, strict=True)] == [WAIT] * 4


@action
def brief_spin() -> None:
    end = time.monotonic() + WAIT
    time.sleep(WAIT - 0.02)
    while time.monotonic() < end:
        pass


@action
def small_writes() -> None:
    """TCP would hold each second write back until the first was acknowledged, in real time."""
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname(), 1) as near:
        far, _ = server.accept()
        far.settimeout(1)
        for _ in range(50):
            for sender, receiver in (near, far), (far, near):
                sender.send(b"a")
                sender.send(b"b")
                received = b""
                while received != b"ab":
                    received += receiver.recv(2)
    time.sleep(WAIT)


# These are not meant to be timed.


def compute(seconds: float) -> None:
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(range(1000))


@action
def give_up() -> None:
    compute(0.6)
    threading.Timer(4.9, print, [json.dumps({"task": "give-up", "ok": False})]).start()


@action
def receive_timeout() -> None:
    socket.socket().setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, times(1).raw[:16])


@action
def in_two_steps() -> None:
    for _ in range(2):
        compute(0.2)
        time.sleep(0.1)


@action
def debugger() -> None:
    if os.fork() == 0:
        os._exit(libc.ptrace(0, 0, None, None) != 0)
    assert os.wait()[1] == 0


@action
def renamed_timerfd() -> None:
    timer = libc.timerfd_create(time.CLOCK_MONOTONIC, 0)
    libc.timerfd_settime(timer, 0, times(0, 0.5), None)
    copy = os.dup(timer)
    os.close(timer)
    os.read(copy, 8)


actions |= {
    "compute": lambda: compute(0.6),
    "warm-up": lambda: compute(0.25),
    "spin": lambda: threading.Thread(target=compute, args=[1000], daemon=True).start(),
    "stop-itself": lambda: subprocess.Popen(["sh", "-c", "kill -STOP $$"]),
    "resend": lambda: threading.Timer(9 * 60, converse, [prompts[-1]]).start(),
    "trouble-later": lambda: threading.Timer(9.5 * 60, receive_timeout).start(),
    "heartbeat": lambda: os.fchmod((_file := tempfile.TemporaryFile()).fileno(), 0),
}


@action
def ask_server() -> None:
    place = os.environ["SERVER"]
    host, _, port = place.partition(":")
    with socket.socket(socket.AF_INET if port else socket.AF_UNIX) as server:
        server.settimeout(1)
        server.connect((host, int(port)) if port else place)
        server.send(b"?")
        while server.recv(1) != b"!":
            pass


@action
def ask_server_or_not() -> None:
    with contextlib.suppress(TimeoutError):
        ask_server()


@action
def hand_over() -> None:
    """Has a process outside the run connect to Bedrock, as a container engine would."""
    note = os.environ["NOTE"]
    os.symlink(os.environ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"].removeprefix("http://"), note + str(os.getpid()))
    while not os.path.exists(note):
        pass


@action
def leave_the_machine() -> None:
    host, _, port = os.environ["SERVER"].partition(":")
    ways: list[Callable[[], object]] = [
        lambda: socket.create_connection((host, int(port)), 1).send(b"tcp"),
        lambda: socket.create_connection(("::ffff:" + host, int(port)), 1).send(b"mapped"),
        lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"sendto", (host, int(port))),
        lambda: socket.socket(type=socket.SOCK_DGRAM).sendmsg([b"sendmsg"], [], 0, (host, int(port))),
    ]
    for way in ways:
        with contextlib.suppress(OSError):
            way()


def converse(prompt: str) -> str:
    body = {"messages": [{"role": "user", "content": [{"text": prompt}]}], "inferenceConfig": {"maxTokens": 1000}}
    signature = "AWS4-HMAC-SHA256 Credential=fake/20270101/us-east-1/bedrock/aws4_request,"
    bedrock = http.client.HTTPConnection(os.environ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"].removeprefix("http://"))
    bedrock.request("POST", f"/model/{MODEL}/converse", json.dumps(body), {"Authorization": signature})
    return str(json.load(bedrock.getresponse())["output"]["message"]["content"][0]["text"])


prompts: list[str] = []


def main() -> None:
    print(json.dumps({"ready": True}))
    for line in sys.stdin:
        task = json.loads(line)
        prompts.append(task["prompt"])
        actions.get(task["task"], lambda: compute(float(os.environ.get("COMPUTE", 0))))()
        print(json.dumps({"task": task["task"], "ok": True, "text": converse(task["prompt"])}))


if __name__ == "__main__":
    main()
