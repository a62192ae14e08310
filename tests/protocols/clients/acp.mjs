// An editor on the official SDK. It starts the agent's command, and does what the test writes to it.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { PassThrough, Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";

const [command, ...args] = process.argv.slice(2);
const child = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"] });
const print = (value) => console.log(JSON.stringify(value));
const answers = new Map();

createInterface({ input: child.stdout }).on("line", (raw) => print({ raw }));
child.on("close", (code, signal) => print({ method: "exited", params: { code, signal } }));

const { agent } = acp
  .client()
  .onNotification("session/update", ({ method, params }) => print({ method, params }))
  .onRequest("session/request_permission", ({ method, params, requestId }) => {
    print({ id: requestId, method, params });
    return new Promise((resolve) => answers.set(requestId, resolve));
  })
  .connect(acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout.pipe(new PassThrough()))));

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params, result } = JSON.parse(line);
  if (method === "kill") child.kill("SIGKILL");
  else if (method === "close") child.stdin.end();
  else if (!method) answers.get(id)(result);
  else if (id === undefined) await agent.notify(method, params);
  else
    agent.request(method, params).then(
      (result) => print({ id, result }),
      ({ code, message }) => print({ id, error: { code, message } }),
    );
}
child.kill("SIGKILL");
