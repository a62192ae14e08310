// What an operator can do to a run. Each opens a dialog that says what will happen, and acts only from there.

import { parseJson, path, post } from "./api.js";
import { fill, h } from "./dom.js";
import { labelled } from "./fields.js";
import { count, hasEnded, title } from "./format.js";
import { dialog, loading, writeList } from "./widgets.js";

const inEffect = (run) =>
  run.writes.filter((write) => ["done", "started", "unknown"].includes(write.state)).reverse();

/** The buttons that apply to the run now. */
export function operations(run, done) {
  const send = async (action, body) => done(await post(path`runs/${run.id}/${action}?wait=2`, body));
  const button = (label, open, tag = "button") => h(tag, { onclick: open }, `${label}…`);
  const isPaused = run.status === "paused";
  const unknown = hasEnded(run) ? [] : run.writes.filter((write) => write.state === "unknown");
  const [newest] = inEffect(run);
  return [
    unknown.map((write) =>
      button(
        unknown.length > 1 ? `Resolve step ${write.step}` : "Resolve",
        () => resolve(write, send),
        "button.primary",
      ),
    ),
    isPaused &&
      button("Resume", () => resume(run, unknown, send), unknown.length ? "button" : "button.primary"),
    isPaused &&
      newest &&
      run.reason?.includes("as standing") &&
      button("Leave standing", () => leaveStanding(newest, send)),
    hasEnded(run) && newest && button("Undo", () => undo(run, send)),
    run.checkpoints.length > 0 && button("Roll back", () => rollBack(run, send)),
    !hasEnded(run) && button("Cancel run", () => cancel(run, true, send)),
  ];
}

export function cancel(run, undoes, send) {
  const writes = inEffect(run);
  const effect = undoes
    ? "These writes are undone, newest first, if their tools have an undo:"
    : "These writes stay as they are:";
  const body = [
    h("p", "It stops for good. ", writes.length ? effect : "It has made no writes so far."),
    writeList(writes),
  ];
  dialog({
    heading: "Cancel this run",
    body,
    confirm: "Cancel the run",
    isDangerous: true,
    act: () => send("cancel"),
  });
}

function resume(run, unknown, send) {
  const body = [
    h(
      "p",
      "The run tries again at the step where it paused, and repeats no write that is done. It paused for this reason:",
    ),
    h("p.notice.plain.text", run.reason),
    unknown.length > 0 && h("p", "It will pause again until its write of unknown outcome is resolved."),
  ];
  dialog({ heading: "Resume this run", body, confirm: "Resume", act: () => send("resume") });
}

function resolve(write, send) {
  const option = (value, label, effect) =>
    h(
      "label.option",
      h("input", { type: "radio", name: "verdict", value, required: true }),
      h("span", h("strong", label), h("small", effect)),
    );
  const options = h(
    "fieldset.stack",
    h("legend", "Look in the system that it writes to. What happened?"),
    option(
      "done",
      "It took effect",
      "The run goes on with the result below, and does not call the tool again.",
    ),
    option(
      "not-done",
      "It did not take effect",
      "The tool is called again, unless the run is undoing. First make sure that the earlier attempt is dead.",
    ),
  );
  const result = h("textarea.code", { rows: 2, spellcheck: "false" });

  function act() {
    const verdict = options.querySelector(":checked").value;
    return send("resolve", {
      verdict,
      step: write.step,
      result: verdict === "done" ? resultOf(result.value) : null,
    });
  }

  const body = [
    writeList([write]),
    options,
    labelled(
      "The tool's result",
      result,
      'As JSON, such as "letter 7" or {"id": 7}. Leave it empty for none.',
    ),
  ];
  dialog({ heading: `Resolve ${title(write.tool).toLowerCase()}`, body, confirm: "Resolve", act });
}

function resultOf(typed) {
  try {
    return parseJson(typed.trim() || "null");
  } catch {
    throw new Error("The result must be JSON. Put a text in double quotes.");
  }
}

function leaveStanding(write, send) {
  const body = [
    h(
      "p",
      "Perdure stops trying to undo this write, which stays in effect, and goes on to the earlier ones.",
    ),
    writeList([write]),
  ];
  const act = () => send("resolve", { verdict: "standing", step: write.step });
  dialog({ heading: "Leave a write standing", body, confirm: "Leave it standing", isDangerous: true, act });
}

function undo(run, send) {
  const plan = h("div.stack", { role: "status" });
  const body = [h("p", "The run keeps its result, and no model is called."), plan];
  const confirm = dialog({
    heading: "Undo this run's writes",
    body,
    confirm: "Undo",
    isDangerous: true,
    act: () => send("undo"),
  });
  preview(plan, confirm, path`runs/${run.id}/undo`, {});
}

function rollBack(run, send) {
  const name = ({ number, node, label }) => `${number} · ${node}${label ? ` · ${label}` : ""}`;
  const to = h(
    "select",
    run.checkpoints.map((point) => h("option", { value: point.number }, name(point))),
  );
  const keepsWrites = h("input", { type: "checkbox" });
  const plan = h("div.stack", { role: "status" });
  const request = () => ({ to: Number(to.value), messages_only: keepsWrites.checked });
  const body = [
    h(
      "p",
      "The run goes on from the checkpoint. Its model decides anew, and may make the same writes again.",
    ),
    labelled("Checkpoint", to),
    h("label.check", keepsWrites, "Restore only the conversation, and keep the writes"),
    plan,
  ];
  const confirm = dialog({
    heading: "Roll back this run",
    body,
    confirm: "Roll back",
    isDangerous: true,
    act: () => send("rollback", request()),
  });
  const look = () => preview(plan, confirm, path`runs/${run.id}/rollback`, request());
  for (const control of [to, keepsWrites]) control.addEventListener("change", look);
  look();
}

/** Shows a dry run in `plan`. Nothing can be confirmed until the latest one is on the screen. */
async function preview(plan, confirm, url, request) {
  const placeholder = loading();
  fill(plan, placeholder);
  confirm.disabled = true;
  try {
    const writes = await post(url, { ...request, dry_run: true });
    if (!placeholder.isConnected) return;
    const warning = (write) =>
      write.can_undo === false && h("p.error", "This tool has no undo, so the write will stand.");
    fill(
      plan,
      h(
        "strong",
        writes.length ? `${count(writes.length, "write")} to undo, newest first` : "No write will be undone.",
      ),
      writeList(writes, warning),
    );
    confirm.disabled = false;
  } catch (error) {
    if (placeholder.isConnected) fill(plan, h("p.error", error.message));
  }
}
