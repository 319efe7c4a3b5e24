"""The corrected Python service, on Flask."""

import asyncio
import time

from corrected import GaveUp, guard, stopped, summarise
from flask import Flask, request

app = Flask(__name__)


@app.post("/summarise")
def handle() -> tuple[dict[str, str], int]:
    task = request.get_json()
    cutoff = time.monotonic() + task["deadlineMs"] / 1000
    try:
        return {"summary": asyncio.run(summarise(task["document"], cutoff))}, 200
    except GaveUp as reason:
        return {"reason": str(reason)}, 503


@app.post("/stop")
def stop() -> dict[str, str]:
    with guard:
        stopped.set()
    return {}
