// The same program as it is often first written. Do not copy it.
//
// It retries on top of the SDK's own retries, keeps no deadline or allocation,
// releases whatever text comes back, and checks for Stop only when a task arrives.
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { BedrockRuntimeClient, ConverseCommand } from "@aws-sdk/client-bedrock-runtime";

const bedrock = new BedrockRuntimeClient();
let stopped = false;

/** @param {{prompt: string, model: string, maxTokens: number}} task */
async function summarise({ prompt, model, maxTokens }) {
  if (stopped) return { ok: false, reason: "stop" };
  for (let tries = 1; ; tries++) {
    try {
      const messages = [{ role: "user", content: [{ text: prompt }] }];
      const { output } = await bedrock.send(new ConverseCommand({ modelId: model, messages, inferenceConfig: { maxTokens } }));
      return { ok: true, text: output.message.content[0].text };
    } catch (error) {
      if (tries === 3) return { ok: false, reason: error.name };
      await sleep(500);
    }
  }
}

/** @param {object} message */
const say = (message) => console.log(JSON.stringify(message));

say({ ready: true, stop: true });
for await (const line of createInterface({ input: process.stdin })) {
  const message = JSON.parse(line);
  if (message.stop) {
    stopped = true;
    say({ stopped });
  } else {
    summarise(message).then((answer) => say({ task: message.task, ...answer }));
  }
}
