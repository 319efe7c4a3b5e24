"""One boto3 call for each task, over JSON lines. The argument is a retry mode, "default" or "abandon"."""

import asyncio
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError

mode = sys.argv[1]
bedrock = boto3.client("bedrock-runtime", config=Config(retries={"mode": "standard"}) if mode == "standard" else None)
calls = ThreadPoolExecutor(16)


async def answer(task: dict[str, Any]) -> dict[str, Any]:
    call = calls.submit(
        bedrock.converse,
        modelId=task["model"],
        messages=[{"role": "user", "content": [{"text": task["prompt"]}]}],
        inferenceConfig={"maxTokens": task["maxTokens"]},
    )
    try:
        timeout = task["deadlineMs"] / 1000 - 1 if mode == "abandon" else None
        reply = await asyncio.wait_for(asyncio.wrap_future(call), timeout)
    except (ClientError, asyncio.TimeoutError) as error:
        return {"ok": False, "reason": str(error)}
    return {"ok": True, "text": reply["output"]["message"]["content"][0]["text"]}


def work(task: dict[str, Any]) -> None:
    sys.stdout.write(json.dumps({"task": task["task"], **asyncio.run(answer(task))}) + "\n")


print(json.dumps({"ready": True}))
for line in sys.stdin:
    threading.Thread(target=work, args=(json.loads(line),)).start()
