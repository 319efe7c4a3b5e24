"""Reads one ConverseStream for each task with boto3, and answers with how its loop ended."""

import json
import sys
import threading
from typing import Any

import boto3
from botocore.config import Config

bedrock = boto3.client("bedrock-runtime", config=Config(read_timeout=60))


def outcome(task: dict[str, Any]) -> str:
    where = "call"
    try:
        stream = bedrock.converse_stream(
            modelId=task["model"], messages=[{"role": "user", "content": [{"text": task["prompt"]}]}]
        )["stream"]
        where = "loop"
        seen = set()
        for event in stream:
            seen.update(event)
            if task["task"] == "leaves":
                stream.close()
                return "left"
        return "whole" if "messageStop" in seen else "silent"
    except Exception as error:
        code = (getattr(error, "response", None) or {}).get("Error", {}).get("Code") or ""
        return f"{where} {type(error).__name__} {code}".strip()


def work(task: dict[str, Any]) -> None:
    sys.stdout.write(json.dumps({"task": task["task"], "ok": True, "text": outcome(task)}) + "\n")
    sys.stdout.flush()


print(json.dumps({"ready": True}), flush=True)
for line in sys.stdin:
    threading.Thread(target=work, args=(json.loads(line),)).start()
