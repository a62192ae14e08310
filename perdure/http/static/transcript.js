// All that a run's models were told and wrote.

import { h } from "./dom.js";
import { title } from "./format.js";

const WITHHELD = "(withheld)";
const LONG = 400; // characters, past which a text is folded

/** `reveal`, if given, asks for the text that moderation withholds. */
export function transcript(messages, reveal) {
  if (!messages.length) return h("p.muted", "No model has been called.");
  const isWithheld = reveal && messages.some((message) => message.text === WITHHELD);
  return [
    isWithheld && h("div", h("button", { onclick: reveal }, "Show the text that moderation withholds")),
    h("ol.transcript", messages.map(entry)),
  ];
}

function entry(message) {
  const calls = (message.calls ?? []).map((call) => folded("p.text.code", `${call.name} ${call.arguments}`));
  const text = message.text && folded(message.role === "tool" ? "p.text.code.muted" : "p.text", message.text);
  return h(
    "li",
    h(message.is_error ? "span.speaker.error" : "span.speaker", speaker(message)),
    h("div", text, calls, (message.attachments ?? []).map(file)),
  );
}

function speaker(message) {
  if (message.role === "assistant") return "Model";
  if (message.role === "tool") return message.is_error ? "Error" : "Result";
  return message.kind === "message" ? "User" : title(message.kind);
}

function folded(tag, text) {
  return text.length > LONG
    ? h("details.folded", h("summary", h(tag, `${text.slice(0, LONG / 2)}…`), "All of it"), h(tag, text))
    : h(tag, text);
}

function file({ media_type: type, data, name }) {
  return type.startsWith("image/")
    ? h("img.photo", { src: `data:${type};base64,${data}`, alt: name })
    : h("span.chip", name);
}
