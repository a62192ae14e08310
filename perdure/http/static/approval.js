// The form with which one approval is decided, by staff in the inbox or by the user in the chat.

import { path, post } from "./api.js";
import { fill, h } from "./dom.js";
import { field, labelled } from "./fields.js";
import { relative, title } from "./format.js";
import { argumentList } from "./values.js";
import { badge, errorLine, once } from "./widgets.js";

/** It is no <form>, so that Enter in a field approves nothing. `decided` is told "Approved" or "Rejected". */
export function approvalCard(approval, caller, decided) {
  const { arguments: given, editable, parameters } = approval;
  const isOwn = approval.user === caller.user;
  const fixed = Object.fromEntries(Object.entries(given).filter(([name]) => !editable.includes(name)));
  const fields = editable.map((name) => [
    name,
    field(name, parameters?.properties?.[name], parameters ?? {}, given[name]),
  ]);
  const edited = () => fields.filter(([, each]) => each.isChanged());

  const note = h("input", { maxlength: 2000, autocomplete: "off" });
  const isShared = h("input", { type: "checkbox" });
  const [card, errors] = [
    h("section.card.stack.approval", { "aria-label": `Approval of ${title(approval.tool)}` }),
    errorLine(),
  ];

  function decide(approved) {
    return once(card, errors, async () => {
      const edits = approved ? Object.fromEntries(edited().map(([name, each]) => [name, each.read()])) : null;
      const decision = {
        question_id: approval.id,
        approved,
        arguments: edits,
        reason: note.value,
        for_customer: isShared.checked,
      };
      await post(path`runs/${approval.run}/approve`, decision);
      decided(approved ? "Approved" : "Rejected");
    });
  }

  const approve = h("button.primary", { onclick: decide(true) }, "Approve");
  card.addEventListener("input", () => fill(approve, edited().length ? "Approve with changes" : "Approve"));
  return fill(
    card,
    h(
      "header",
      h(
        "div.line",
        h("h2", title(approval.tool)),
        isOwn ? h("span.badge.warn", "Needs your approval") : badge("waiting"),
      ),
      byline(approval, caller),
    ),
    h(
      "p.why",
      h("strong", "Why it is held"),
      h("span.text", approval.held_because || usualReason(approval, isOwn)),
    ),
    argumentList(fixed),
    fields.map(([, each]) => each.element),
    labelled(isOwn ? "Reason, if you reject it" : "Note for the audit trail", note),
    !isOwn && h("label.check", isShared, "Let the customer read the note"),
    errors,
    h("div.buttons", approve, h("button", { onclick: decide(false) }, "Reject")),
  );
}

function usualReason({ role, user }, isOwn) {
  if (role) return `A call like this one needs approval by ${role}.`;
  return isOwn
    ? "It happens only if you agree."
    : `It needs the consent of ${user}. You would decide for them.`;
}

function byline(approval, caller) {
  const parts = [
    approval.user !== caller.user && [
      `For `,
      h("strong", approval.user),
      ` · ${title(approval.agent)} · ${relative(approval.opened_at)}`,
    ],
    approval.escalated_to && `Escalated to ${approval.escalated_to}`,
    approval.expires_at && `Expires ${relative(approval.expires_at)}`,
    approval.user !== caller.user &&
      caller.operator &&
      h("a", { href: path`#/runs/${approval.run}` }, "Open the run"),
  ];
  return h(
    "p.muted.small",
    parts.filter(Boolean).map((part, index) => [index > 0 && " · ", part]),
  );
}
