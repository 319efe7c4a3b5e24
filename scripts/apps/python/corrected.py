"""A summary service on boto3 that keeps to one deadline, one retry budget and one allocation."""

import asyncio
import json
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

MODEL, MAX_TOKENS, BURNDOWN = "us.anthropic.claude-sonnet-4-5-20250929-v1:0", 1000, 5
DEADLINE, SET_ASIDE, MARGIN = 15.0, 9.0, 1.0  # SET_ASIDE is allowance + validation + margin
MAX_ATTEMPTS, UNITS, WINDOW = 3, 60_000, 60.0
REFUSED_BEFORE_INFERENCE = {"ThrottlingException", "ModelNotReadyException", "ValidationException"}

# Only the loop below retries. Note "total": "max_attempts" here would count retries.
bedrock = boto3.client(
    "bedrock-runtime",
    config=Config(retries={"total_max_attempts": 1}, read_timeout=DEADLINE, max_pool_connections=64),
)
calls = ThreadPoolExecutor(64)
guard, stopped = threading.Lock(), threading.Event()


@dataclass
class Hold:
    at: float
    units: int


holds: list[Hold] = []


class GaveUp(Exception):
    """The task ends without a result, for the reason given."""


def reserve(units: int, cutoff: float) -> Hold:
    """Decide on one send. Checking and reserving under one lock leaves no race."""
    with guard:
        now = time.monotonic()
        holds[:] = [hold for hold in holds if now - hold.at < WINDOW]
        if stopped.is_set():
            raise GaveUp("stop")
        if now + SET_ASIDE >= cutoff:
            raise GaveUp("time")
        if sum(hold.units for hold in holds) + units > UNITS:
            raise GaveUp("allocation")
        holds.append(Hold(now, units))
        return holds[-1]


def converse(document: str, cutoff: float) -> Any:
    """Make one attempt. Unless its usage becomes known, its reservation stays held."""
    hold = reserve(len(document.encode()) // 3 + MAX_TOKENS * BURNDOWN, cutoff)
    try:
        reply = bedrock.converse(
            modelId=MODEL,
            messages=[{"role": "user", "content": [{"text": document}]}],
            inferenceConfig={"maxTokens": MAX_TOKENS},
        )
    except ClientError as error:
        if error.response["Error"]["Code"] in REFUSED_BEFORE_INFERENCE:
            hold.units = 0
        raise
    hold.units = reply["usage"]["inputTokens"] + reply["usage"]["outputTokens"] * BURNDOWN
    return reply


async def summarise(document: str, cutoff: float) -> str:
    for attempt in range(1, MAX_ATTEMPTS + 1):
        wait = random.uniform(0, 2 ** (attempt - 1))
        try:
            # A call cannot be cancelled, only left behind. That is safe because it never retries.
            call = asyncio.wrap_future(calls.submit(converse, document, cutoff))
            reply = await asyncio.wait_for(call, cutoff - MARGIN - time.monotonic())
        except asyncio.TimeoutError:
            raise GaveUp("time") from None
        except ClientError as error:
            http = error.response["ResponseMetadata"]
            if http["HTTPStatusCode"] != 429 and http["HTTPStatusCode"] < 500:
                raise GaveUp("error") from error
            wait = max(wait, float(http["HTTPHeaders"].get("retry-after", 0)))
        except BotoCoreError:
            pass  # the connection failed, which is worth a retry
        else:
            if stopped.is_set():
                raise GaveUp("stop")
            text = "".join(block.get("text", "") for block in reply["output"]["message"]["content"])
            if reply["stopReason"] not in ("end_turn", "stop_sequence") or not text.strip():
                raise GaveUp("truncated" if reply["stopReason"] == "max_tokens" else "content")
            return text
        if attempt < MAX_ATTEMPTS:
            if time.monotonic() + wait + SET_ASIDE >= cutoff:
                raise GaveUp("time")
            await asyncio.sleep(wait)
    raise GaveUp("attempts")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        if self.path == "/stop":
            with guard:
                stopped.set()
            return self.answer(200, {})
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        cutoff = time.monotonic() + request.get("deadlineMs", DEADLINE * 1000) / 1000
        try:
            self.answer(200, {"summary": asyncio.run(summarise(request["document"], cutoff))})
        except GaveUp as reason:
            self.answer(503, {"reason": str(reason)})

    def answer(self, status: int, body: dict[str, str]) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
