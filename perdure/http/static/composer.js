// The form for the next message: text, the other fields of a structured input, and files.

import { path, post } from "./api.js";
import { attachments } from "./attachments.js";
import { h, randomId } from "./dom.js";
import { field, resolve } from "./fields.js";
import { store, stored } from "./storage.js";
import { errorLine, once } from "./widgets.js";

/** `name` is where the draft is stored, and `show` takes the session's open run, if it has one. */
export function composer({ url, name, schema, sent }) {
  const input = inputOf(schema);
  const [form, errors] = [h("form.composer"), errorLine()];
  const text = h("textarea", { rows: 1, "aria-label": "Message" }, stored(name)?.text);
  const extras = h(
    "div.extras",
    input.fields.map(({ element }) => element),
  );
  const files = attachments(form, errors);
  const controls = h(
    "fieldset",
    extras,
    files.list,
    text,
    h("div.line", files.button, h("button.primary", "Send")),
  );
  let run, question;

  // A send that got no answer may have arrived. So the same text has the same key and goes to the same
  // place, even after a reload.
  let attempt = stored(name)?.attempt;
  const save = () => store(name, text.value || attempt ? { text: text.value, attempt } : null);

  async function send() {
    const [typed, attached] = [text.value, await files.read()];
    const needsText = question || input.hasText;
    if (needsText && !typed.trim()) {
      if (attached.length) throw new Error("Write a few words to go with the files.");
      return;
    }
    const isRepeat = attempt?.typed === typed;
    const next = isRepeat ? attempt : { typed, key: randomId(), run: run?.id, question: question?.id };
    const body = next.question ? { text: typed, question_id: next.question } : { input: input.read(typed) };
    attempt = next;
    save();
    try {
      await post(
        next.question ? path`runs/${next.run}/reply` : url,
        { ...body, attachments: attached },
        next.key,
      );
    } catch (error) {
      if (error.isTemporary) throw new Error(`${error.message} Send it again: it will count only once.`);
      const hasArrived = isRepeat && error.status === 409;
      if (!(hasArrived && next.question)) {
        if (hasArrived || !isRepeat) attempt = null;
        save();
        sent();
        throw hasArrived
          ? new Error("Your earlier attempt did arrive. Check before you send this too.")
          : error;
      }
    }
    attempt = null;
    if (text.value.startsWith(typed)) text.value = text.value.slice(typed.length);
    if (!next.question)
      for (const { control } of input.fields.filter((each) => each.isRequired))
        control.value = control.defaultValue ?? control.value;
    files.clear();
    save();
    sent();
  }

  // On a phone, the focus would bring up a keyboard over the conversation.
  const focus = () =>
    matchMedia("(hover: hover)").matches && (text.hidden ? input.fields[0]?.control : text)?.focus();

  form.addEventListener("submit", once(form, errors, send));
  text.addEventListener("input", save);
  text.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
  form.append(errors, controls);

  return {
    element: form,
    focus,
    show(open) {
      run = open;
      question = run?.questions.find(({ kind }) => kind === "ask");
      const wasDisabled = controls.disabled;
      // A message would refuse the call, even one that says "ok".
      controls.disabled = !question && Boolean(run?.questions.some(({ role }) => !role));
      text.placeholder = question
        ? "Write your answer"
        : controls.disabled
          ? "First approve or reject the step above"
          : "Write a message";
      text.hidden = !question && !input.hasText;
      extras.hidden = Boolean(question);
      for (const { control, isRequired } of input.fields) control.required = isRequired && !question;
      if (wasDisabled && document.activeElement === document.body) focus();
    },
  };
}

/** If the input is an object with one required text, that text is the message and the rest are options. */
function inputOf(root) {
  const schema = resolve(root, root);
  const isText = (each) => each?.type === "string" && !each.enum && !each.format;
  if (isText(schema) || schema.anyOf?.some(isText) || !Object.keys(schema).length)
    return { hasText: true, fields: [], read: (typed) => typed };
  if (schema.type === "null") return { fields: [], read: () => null };
  if (!schema.properties) {
    const only = field("input", schema, root);
    return { fields: [{ ...only, isRequired: true }], read: only.read };
  }
  const required = schema.required ?? [];
  const main = required.length === 1 && isText(schema.properties[required[0]]) && required[0];
  const others = Object.entries(schema.properties).filter(([name]) => name !== main);
  const fields = others.map(([name, property]) => ({
    name,
    isRequired: required.includes(name),
    ...field(name, property, root),
  }));
  const isSent = ({ isRequired, isChanged, control }) =>
    isRequired || isChanged() || control.matches("select");
  const read = (typed) =>
    Object.fromEntries([
      ...(main ? [[main, typed]] : []),
      ...fields.filter(isSent).map((each) => [each.name, each.read()]),
    ]);
  return { hasText: Boolean(main), fields, read };
}
