// Drives the official AG-UI client. Each line of input is a request, and each gets one line of output.
import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";

const agents = {};
let warnings;
console.warn = (text) => warnings.push(text);
console.error = () => {};

for await (const line of createInterface({ input: process.stdin })) {
  const { url, headers, thread, say, resume, announce } = JSON.parse(line);
  const agent = (agents[thread] ??= new HttpAgent({ url, headers, threadId: thread }));
  agent.url = url;
  if (say) agent.addMessage({ id: `m${agent.messages.length}`, role: "user", content: say });
  const events = [];
  const onEvent = ({ event }) => {
    events.push(event);
    if (announce && event.delta?.includes(announce)) console.log(JSON.stringify(announce));
  };
  let thrown = null;
  warnings = [];
  await agent.runAgent({ resume }, { onEvent }).catch((error) => (thrown = String(error)));
  const { messages, pendingInterrupts: interrupts } = agent;
  console.log(JSON.stringify({ events, messages, interrupts, thrown, warnings }));
}
