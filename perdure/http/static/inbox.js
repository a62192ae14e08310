// The approvals that the caller may decide.

import { get, query } from "./api.js";
import { approvalCard } from "./approval.js";
import { arrange, fill, h, update } from "./dom.js";
import { title } from "./format.js";
import { actAs } from "./identity.js";
import { poll } from "./live.js";
import { empty, loading, problem } from "./widgets.js";

const PAGE = 50;

/** The count beside the inbox's tab. */
export const waiting = h("span.count");

export async function countWaiting() {
  const approvals = await get(`approvals${query({ limit: PAGE })}`);
  fill(waiting, approvals.length === PAGE ? `${PAGE}+` : approvals.length);
  return approvals;
}

export function inbox({ caller, parameters, signal }) {
  const after = parameters.get("after");
  const [list, foot] = [h("div.stack.wide"), h("div", loading())];
  const cards = new Map();

  function end(approval, outcome, keepsHeight) {
    const card = cards.get(approval.cursor).element;
    const hadFocus = card.contains(document.activeElement);
    const line = h(
      "p.card.outcome",
      { tabindex: -1, role: "status" },
      h("strong", outcome),
      `${title(approval.tool)} for ${approval.user}`,
    );
    if (keepsHeight && card.nextSibling) line.style.minHeight = `${card.offsetHeight}px`;
    cards.set(approval.cursor, { element: line });
    card.replaceWith(line);
    if (hadFocus) line.focus({ preventScroll: true });
  }

  async function load() {
    const approvals = await (after ? get(`approvals${query({ limit: PAGE, after })}`) : countWaiting());
    const open = new Set(approvals.map((approval) => approval.cursor));
    for (const [cursor, { approval, element }] of cards) {
      // Were it to shrink, another card's buttons could move under a click that is on its way.
      if (approval && !open.has(cursor) && !element.ariaBusy) end(approval, "No longer open", true);
    }
    for (const approval of approvals.filter(({ cursor }) => !cards.has(cursor))) {
      const element = approvalCard(approval, caller, (outcome) => refresh(end(approval, outcome)));
      cards.set(approval.cursor, { approval, element });
    }
    arrange(
      list,
      [...cards.values()].map(({ element }) => element),
    );
    const next = approvals.length === PAGE && approvals.at(-1).cursor;
    update(foot, [next, open.size > 0], () =>
      next
        ? h("a.button", { href: `#/inbox${query({ after: next })}` }, "Newer approvals")
        : !open.size && nothing(caller),
    );
  }

  const refresh = poll(signal, 5, load, (error, retry) =>
    update(foot, error.message, () => problem(error, retry)),
  );
  return h(
    "div.page.narrow",
    h("header", h("h1", "Inbox"), h("p.muted", "Calls that wait for your decision, oldest first.")),
    list,
    foot,
  );
}

function nothing(caller) {
  const text = "A call that needs your approval will appear here. Your own runs go to other staff.";
  const other = h(
    "button",
    { onclick: () => actAs(caller.user === "kim" ? "lee" : "kim") },
    "Act as someone else",
  );
  return empty("Nothing waits for you", text, !caller.authenticated && other);
}
