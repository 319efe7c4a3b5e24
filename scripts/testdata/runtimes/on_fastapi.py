"""The corrected Python service, on FastAPI."""

import time

from corrected import GaveUp, guard, stopped, summarise
from fastapi import FastAPI
from fastapi.responses import JSONResponse
from pydantic import BaseModel

app = FastAPI()


class Task(BaseModel):
    document: str
    deadlineMs: int


@app.post("/summarise")
async def handle(task: Task) -> JSONResponse:
    try:
        return JSONResponse({"summary": await summarise(task.document, time.monotonic() + task.deadlineMs / 1000)})
    except GaveUp as reason:
        return JSONResponse({"reason": str(reason)}, 503)


@app.post("/stop")
def stop() -> None:
    with guard:
        stopped.set()
