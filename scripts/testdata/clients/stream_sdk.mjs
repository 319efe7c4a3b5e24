// Reads one ConverseStream for each task with the JavaScript SDK, and answers with how its loop ended.
import { createInterface } from "node:readline";
import { BedrockRuntimeClient, ConverseStreamCommand } from "@aws-sdk/client-bedrock-runtime";

const bedrock = new BedrockRuntimeClient({ requestHandler: { requestTimeout: 60000, disableConcurrentStreams: true } });

/** @param {{task: string, prompt: string, model: string}} task */
async function outcome({ task, prompt, model }) {
  let where = "call";
  try {
    const messages = [{ role: "user", content: [{ text: prompt }] }];
    const { stream } = await bedrock.send(new ConverseStreamCommand({ modelId: model, messages }));
    where = "loop";
    let whole = false;
    for await (const event of stream) {
      whole ||= "messageStop" in event;
      if (task === "leaves") return "left";
    }
    return whole ? "whole" : "silent";
  } catch (error) {
    return `${where} ${error.code ?? error.constructor.name}`;
  }
}

console.log(JSON.stringify({ ready: true }));
for await (const line of createInterface({ input: process.stdin })) {
  const task = JSON.parse(line);
  outcome(task).then((text) => console.log(JSON.stringify({ task: task.task, ok: true, text })));
}
