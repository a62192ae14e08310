// Makes the calls that it reads, {url, method, params}, with @a2a-js/sdk. It prints each result or event,
// and then {done: true} or the error.
import { createInterface } from "node:readline";
import * as a2a from "@a2a-js/sdk";
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory } from "@a2a-js/sdk/client";

const fetchImpl = (url, init = {}) => {
  const headers = new Headers(init.headers);
  headers.set("authorization", process.argv[2]);
  return fetch(url, { ...init, headers });
};
const factory = new ClientFactory({
  transports: [new JsonRpcTransportFactory({ fetchImpl })],
  cardResolver: new DefaultAgentCardResolver({ fetchImpl }),
});
const types = {
  sendMessage: [a2a.SendMessageRequest, a2a.Task],
  sendMessageStream: [a2a.SendMessageRequest, a2a.StreamResponse],
  resubscribeTask: [a2a.SubscribeToTaskRequest, a2a.StreamResponse],
  getTask: [a2a.GetTaskRequest, a2a.Task],
  cancelTask: [a2a.CancelTaskRequest, a2a.Task],
  listTasks: [a2a.ListTasksRequest, a2a.ListTasksResponse],
};
const print = (value) => console.log(JSON.stringify(value));

for await (const line of createInterface({ input: process.stdin })) {
  const { url, method, params } = JSON.parse(line);
  const [Request, Result] = types[method];
  try {
    const called = (await factory.createFromUrl(url))[method](Request.fromJSON(params));
    for await (const each of Symbol.asyncIterator in called ? called : [called]) print(Result.toJSON(each));
    print({ done: true });
  } catch (error) {
    print({ done: false, error: error.name, message: error.message });
  }
}
