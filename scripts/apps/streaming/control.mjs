// What the corrected Node services share: one deadline, one retry budget, a limit on open streams, and Stop.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

export const MODEL = "us.anthropic.claude-sonnet-4-5-20250929-v1:0";
export const MAX_TOKENS = 1000;
const MAX_ATTEMPTS = 3;
const SET_ASIDE_MS = 7000; // allowance + margin
const MARGIN_MS = 1000;

const stop = new AbortController();
let freeSlots = 8;

/** The task ends without a whole answer, for the reason in the message. */
export class GaveUp extends Error {}

/**
 * Yields an answer's text, and throws a GaveUp unless that was all of it.
 * @param {number} deadlineMs
 * @param {(signal: AbortSignal) => AsyncIterable<string>} attempt One stream, which throws unless it ends well.
 * @param {(error: any) => {status?: number, retryAfter?: string | null}} describe
 */
export async function* controlled(deadlineMs, attempt, describe) {
  const cutoff = performance.now() + deadlineMs;
  // Not AbortSignal.timeout: inside AbortSignal.any, Node 20 may collect it before it fires.
  const timeout = new AbortController();
  setTimeout(() => timeout.abort(), deadlineMs - MARGIN_MS).unref();
  const signal = AbortSignal.any([stop.signal, timeout.signal]);
  const giveUpIfAborted = () => {
    if (signal.aborted) throw new GaveUp(stop.signal.aborted ? "stop" : "time");
  };

  let said = "";
  for (let attempts = 1, wait = 0; attempts <= MAX_ATTEMPTS; attempts++) {
    if (performance.now() + wait + SET_ASIDE_MS >= cutoff) throw new GaveUp("time");
    if (wait > 0) await sleep(wait, null, { signal }).catch(() => {});
    giveUpIfAborted();
    if (freeSlots === 0) throw new GaveUp("allocation");
    freeSlots--;
    try {
      for await (const text of attempt(signal)) {
        giveUpIfAborted();
        said += text;
        yield text;
      }
      // Some clients end an aborted stream as they do a whole one.
      giveUpIfAborted();
      if (!said.trim()) throw new GaveUp("content");
      return;
    } catch (error) {
      giveUpIfAborted();
      if (error instanceof GaveUp) throw error;
      const { status = 0, retryAfter } = describe(error);
      // What the caller has cannot be taken back, so a retry would show it twice.
      if (said || (status >= 400 && status < 500 && status !== 429)) throw new GaveUp("error");
      wait = Math.max(Math.random() * 1000 * 2 ** (attempts - 1), 1000 * (Number(retryAfter) || 0));
    } finally {
      freeSlots++;
    }
  }
  throw new GaveUp("attempts");
}

/** @param {(task: {prompt: string, deadlineMs: number}, response: import("node:http").ServerResponse) => unknown} chat */
export function serve(chat) {
  createServer(async (request, response) => {
    if (request.url !== "/stop") return chat(await json(request), response);
    stop.abort();
    response.end();
  }).listen(Number(process.env.PORT), "127.0.0.1");
}
