"""The same service as it is often first written. Do not copy it.

It retries on top of boto3's own retries, keeps no deadline or allocation, releases
whatever text comes back, and checks for Stop only when a task arrives.
"""

import json
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

# Meant as "one attempt". It means one retry.
bedrock = boto3.client("bedrock-runtime", config=Config(retries={"max_attempts": 1}, read_timeout=20))
stopped = threading.Event()


def summarise(document: str) -> str | None:
    for _ in range(4):
        try:
            reply = bedrock.converse(
                modelId="us.anthropic.claude-sonnet-4-5-20250929-v1:0",
                messages=[{"role": "user", "content": [{"text": document}]}],
                inferenceConfig={"maxTokens": 1000},
            )
            return str(reply["output"]["message"]["content"][0]["text"])
        except (BotoCoreError, ClientError):
            time.sleep(0.5)
    return None


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/stop":
            stopped.set()
        summary = None if stopped.is_set() else summarise(json.loads(body)["document"])
        self.send_response(200 if summary or self.path == "/stop" else 503)
        self.end_headers()
        self.wfile.write(json.dumps({"summary": summary}).encode())


ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
