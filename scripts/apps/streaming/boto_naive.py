"""The same service as it is often first written. Do not copy it.

It takes the end of the loop for the end of the answer, starts again after any error,
and trusts a short read timeout to keep its deadline.
"""

import json
import os
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
from botocore.config import Config

bedrock = boto3.client("bedrock-runtime", config=Config(read_timeout=5))


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        if self.path == "/chat":
            self.chat(json.loads(body)["prompt"])

    def chat(self, prompt: str) -> None:
        for _ in range(3):
            try:
                reply = bedrock.converse_stream(
                    modelId="us.anthropic.claude-sonnet-4-5-20250929-v1:0",
                    messages=[{"role": "user", "content": [{"text": prompt}]}],
                    inferenceConfig={"maxTokens": 1000},
                )
                for event in reply["stream"]:
                    if "contentBlockDelta" in event:
                        piece = json.dumps({"delta": event["contentBlockDelta"]["delta"]["text"]})
                        self.wfile.write(f"data: {piece}\n\n".encode())
                return
            except Exception:
                time.sleep(0.5)
        self.wfile.write(b"event: error\ndata: the model is not available\n\n")


ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
