"""A JSON-lines program with ten slots and no queue."""

import json
import sys
import threading

from app import converse

slots = threading.Semaphore(10)


def say(message: dict[str, object]) -> None:
    sys.stdout.write(json.dumps(message) + "\n")
    sys.stdout.flush()


def serve(task: str, prompt: str) -> None:
    text = converse(prompt)
    slots.release()
    say({"task": task, "ok": True, "text": text})


say({"ready": True})
for line in sys.stdin:
    task = json.loads(line)
    if slots.acquire(blocking=False):
        threading.Thread(target=serve, args=[task["task"], task["prompt"]]).start()
    else:
        say({"task": task["task"], "ok": False, "reason": "concurrency"})
