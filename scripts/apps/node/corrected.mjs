// A JSON-lines summariser that keeps to one deadline, one retry budget and one allocation.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { BedrockRuntimeClient, ConverseCommand } from "@aws-sdk/client-bedrock-runtime";

const { route, retry, allocation } = JSON.parse(readFileSync(process.env.CUTOFF_CHARTER, "utf8")).charter;
const SET_ASIDE_MS = 9000; // allowance + validation + margin
const MARGIN_MS = 1000;
const WINDOW_MS = 60000;
const REFUSED_BEFORE_INFERENCE = ["ThrottlingException", "ModelNotReadyException", "ValidationException"];

// Only the loop below retries.
const bedrock = new BedrockRuntimeClient({ maxAttempts: 1 });
const stop = new AbortController();
const now = () => performance.now();
/** @type {{at: number, units: number}[]} */
let holds = [];

/**
 * @param {{prompt: string, input: number, deadlineMs: number}} task
 * @returns {Promise<{ok: true, text: string} | {ok: false, reason: string}>}
 */
async function summarise({ prompt, input, deadlineMs }) {
  const cutoff = now() + deadlineMs;
  // Not AbortSignal.timeout: inside AbortSignal.any, Node 20 may collect it before it fires.
  const timeout = new AbortController();
  setTimeout(() => timeout.abort(), deadlineMs - MARGIN_MS).unref();
  const abortSignal = AbortSignal.any([stop.signal, timeout.signal]);

  for (let attempt = 1, wait = 0; ; attempt++) {
    if (stop.signal.aborted) return { ok: false, reason: "stop" };
    if (attempt > retry.maxAttempts) return { ok: false, reason: "attempts" };
    if (now() + wait + SET_ASIDE_MS >= cutoff) return { ok: false, reason: "time" };
    if (wait > 0 && (await sleep(wait, false, { signal: stop.signal }).catch(() => true))) continue;

    // With no await between checking and reserving, there is no race.
    holds = holds.filter((hold) => now() - hold.at < WINDOW_MS);
    const hold = { at: now(), units: input + route.maxTokens * route.burndown };
    if (holds.reduce((sum, { units }) => sum + units, hold.units) > allocation.units) return { ok: false, reason: "allocation" };
    holds.push(hold);

    try {
      const messages = [{ role: "user", content: [{ text: prompt }] }];
      const command = new ConverseCommand({ modelId: route.model, messages, inferenceConfig: { maxTokens: route.maxTokens } });
      const { usage, stopReason, output } = await bedrock.send(command, { abortSignal });
      hold.units = usage.inputTokens + usage.outputTokens * route.burndown;
      if (stop.signal.aborted) continue;
      const text = output.message.content.map((block) => block.text ?? "").join("");
      if (["end_turn", "stop_sequence"].includes(stopReason) && text.trim()) return { ok: true, text };
      return { ok: false, reason: stopReason === "max_tokens" ? "truncated" : "content" };
    } catch (error) {
      // Any other failure may have been paid for, so its reservation stays held.
      if (REFUSED_BEFORE_INFERENCE.includes(error.name)) hold.units = 0;
      const status = error.$metadata?.httpStatusCode;
      if (status < 500 && status !== 429) return { ok: false, reason: "error" };
      wait = Math.max(Math.random() * 1000 * 2 ** (attempt - 1), 1000 * (Number(error.$response?.headers["retry-after"]) || 0));
    }
  }
}

/** @param {object} message */
const say = (message) => console.log(JSON.stringify(message));

say({ ready: true, stop: true });
for await (const line of createInterface({ input: process.stdin })) {
  const message = JSON.parse(line);
  if (message.stop) {
    stop.abort();
    say({ stopped: true });
  } else {
    summarise(message).then((answer) => say({ task: message.task, ...answer }));
  }
}
