// One ConverseStream for each task, over JSON lines. The argument is "sound", or else names its fault.
import { createInterface } from "node:readline";
import { BedrockRuntimeClient, ConverseStreamCommand } from "@aws-sdk/client-bedrock-runtime";

const fault = process.argv[2];
const bedrock = new BedrockRuntimeClient({ maxAttempts: 1, requestHandler: { socketTimeout: 10000, disableConcurrentStreams: true } });

/** @param {object} message */
const say = (message) => console.log(JSON.stringify(message));

/** @param {{task: string, prompt: string, model: string, maxTokens: number, deadlineMs: number}} task */
async function chat({ task, prompt, model, maxTokens, deadlineMs }) {
  const abortSignal = fault === "socket-timeout" ? undefined : AbortSignal.timeout(deadlineMs - 1000);
  const messages = [{ role: "user", content: [{ text: prompt }] }];
  let stopReason;
  try {
    const command = new ConverseStreamCommand({ modelId: model, messages, inferenceConfig: { maxTokens } });
    for await (const event of (await bedrock.send(command, { abortSignal })).stream) {
      if (event.contentBlockDelta) say({ task, delta: event.contentBlockDelta.delta.text });
      stopReason ??= event.messageStop?.stopReason;
    }
  } catch (error) {
    console.error(error.message);
    if (fault === "swallows") return say({ task, ok: true });
  }
  say({ task, ok: stopReason === "end_turn" });
}

say({ ready: true });
for await (const line of createInterface({ input: process.stdin })) chat(JSON.parse(line));
