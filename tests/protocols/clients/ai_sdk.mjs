// Drives the class behind the AI SDK's useChat. Each line of input is an action, and each gets one line of output.
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import {
  AbstractChat,
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  validateUIMessages,
} from "ai";

let action;
let requests;

class State {
  status = "ready";
  messages = [];
  snapshot = structuredClone;
  pushMessage = (message) => this.replaceMessage(this.messages.length, message);
  popMessage = () => this.messages.pop();
  replaceMessage(index, message) {
    this.messages[index] = structuredClone(message);
    if (action.announce && message.parts.some((part) => part.text?.includes(action.announce))) {
      console.log(JSON.stringify(action.announce));
      action.announce = null;
    }
  }
}

class Chat extends AbstractChat {}

const chats = {};
const open = (id) =>
  new Chat({
    id,
    state: new State(),
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
    transport: new DefaultChatTransport({
      api: "",
      headers: () => action.headers,
      fetch: (path, options) => (requests++, fetch(action.url + path, options)),
    }),
  });

for await (const line of createInterface({ input: process.stdin })) {
  action = JSON.parse(line);
  requests = 0;
  if (action.reload) delete chats[action.chat];
  const chat = (chats[action.chat] ??= open(action.chat));
  if (action.say) await chat.sendMessage({ text: action.say, files: action.files });
  else if (action.approval) await chat.addToolApprovalResponse(action.approval);
  else await chat[action.call]();
  do await setTimeout(20);
  while (["submitted", "streaming"].includes(chat.status));
  const { messages, error } = chat;
  if (messages.length) await validateUIMessages({ messages });
  console.log(JSON.stringify({ messages, requests, error: error?.message ?? null }));
}
