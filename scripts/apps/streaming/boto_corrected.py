"""A chat service on boto3 that streams server-sent events, and tells its caller when a stream fails."""

import json
import os
import queue
import random
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError

MODEL, MAX_TOKENS, MAX_ATTEMPTS = "us.anthropic.claude-sonnet-4-5-20250929-v1:0", 1000, 3
DEADLINE, SET_ASIDE, MARGIN = 15.0, 7.0, 1.0  # SET_ASIDE is allowance + margin

# Only the loop below retries. A read timeout times each silence, so a shorter one would end a healthy pause.
bedrock = boto3.client("bedrock-runtime", config=Config(retries={"total_max_attempts": 1}, read_timeout=DEADLINE))
slots, stopped = threading.Semaphore(8), threading.Event()


class GaveUp(Exception):
    """The task ends without a whole answer, for the reason given."""


def read(prompt: str, events: queue.Queue[Any], abandoned: threading.Event) -> None:
    """Put each event of one stream on the queue, and then an exception: boto3 ends a cut stream like a whole one."""
    ending: Exception = EOFError()
    try:
        stream = bedrock.converse_stream(
            modelId=MODEL,
            messages=[{"role": "user", "content": [{"text": prompt}]}],
            inferenceConfig={"maxTokens": MAX_TOKENS},
        )["stream"]
        for event in stream:
            if abandoned.is_set():
                stream.close()
                break
            events.put(event)
    except Exception as error:
        ending = error
    slots.release()
    events.put(ending)


def attempt(prompt: str, cutoff: float) -> Iterator[str]:
    """Yield one stream's text. It is read in a thread, since no setting of boto3's limits a slow drip."""
    if stopped.is_set():
        raise GaveUp("stop")
    if not slots.acquire(blocking=False):
        raise GaveUp("allocation")
    events: queue.Queue[Any] = queue.Queue()
    abandoned = threading.Event()
    threading.Thread(target=read, args=(prompt, events, abandoned), daemon=True).start()
    stop_reason = None
    try:
        while True:
            event = events.get(timeout=max(cutoff - MARGIN - time.monotonic(), 0))
            if stopped.is_set():
                raise GaveUp("stop")
            if isinstance(event, Exception):
                break
            if text := event.get("contentBlockDelta", {}).get("delta", {}).get("text"):
                yield text
            stop_reason = event.get("messageStop", {}).get("stopReason", stop_reason)
    except queue.Empty:
        raise GaveUp("time") from None
    finally:
        abandoned.set()
    if stop_reason is None:
        raise event
    if stop_reason not in ("end_turn", "stop_sequence"):
        raise GaveUp("truncated" if stop_reason == "max_tokens" else "content")


def backoff(error: Exception, attempts: int) -> float:
    http = error.response.get("ResponseMetadata", {}) if isinstance(error, ClientError) else {}
    status = http.get("HTTPStatusCode", 0)
    if 400 <= status < 500 and status != 429:
        raise GaveUp("error")
    return max(random.uniform(0, 2 ** (attempts - 1)), float(http.get("HTTPHeaders", {}).get("retry-after", 0)))


def chat(prompt: str, cutoff: float) -> Iterator[str]:
    wait, said = 0.0, ""
    for attempts in range(1, MAX_ATTEMPTS + 1):
        if time.monotonic() + wait + SET_ASIDE >= cutoff:
            raise GaveUp("time")
        stopped.wait(wait)
        try:
            for text in attempt(prompt, cutoff):
                said += text
                yield text
        except GaveUp:
            raise
        except Exception as error:
            # What the caller has cannot be taken back, so a retry would show it twice.
            if said:
                raise GaveUp("error") from error
            wait = backoff(error, attempts)
        else:
            if not said.strip():
                raise GaveUp("content")
            return
    raise GaveUp("attempts")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/stop":
            stopped.set()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        if self.path == "/stop":
            return
        request = json.loads(body)
        try:
            for text in chat(request["prompt"], time.monotonic() + request["deadlineMs"] / 1000):
                self.send_event({"delta": text})
        except GaveUp as reason:
            self.send_event({"error": True, "reason": str(reason)})

    def send_event(self, event: dict[str, Any]) -> None:
        self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())


ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
