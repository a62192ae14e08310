// Small parts that several views share.

import { fill, h, randomId } from "./dom.js";
import { title } from "./format.js";
import { argumentList } from "./values.js";

const TONES = {
  good: ["succeeded", "done", "granted"],
  busy: ["running", "undoing", "started"],
  warn: ["waiting", "open", "standing", "retrying"],
  bad: ["failed", "paused", "unknown"],
};

export function badge(state) {
  const tone = Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "plain";
  return h(`span.badge.${tone}`, title(state));
}

export const loading = () => h("div.empty.loading", { role: "status" }, h("span.spinner"), "Loading");

export const empty = (heading, text, ...more) => h("div.empty", h("h2", heading), text && h("p", text), more);

export function problem(error, retry) {
  const again = h("button", { onclick: () => retry() }, "Try again");
  return h("div.empty", { role: "alert" }, h("h2", "This could not be loaded"), h("p", error.message), again);
}

export const errorLine = () => h("p.error", { role: "alert" });

/**
 * Wraps `act` as a listener that ignores events while it is at work, and shows its error in `errors`.
 * The buttons are not disabled meanwhile, since that would drop the keyboard's focus.
 */
export function once(container, errors, act) {
  return async (event) => {
    event.preventDefault();
    if (container.ariaBusy === "true") return;
    container.ariaBusy = "true";
    fill(errors);
    try {
      await act();
    } catch (error) {
      fill(errors, error.message);
    } finally {
      container.ariaBusy = null;
    }
  };
}

/** A modal form that closes once `act` has succeeded. Gives its confirming button. */
export function dialog({ heading, body, confirm, isDangerous, act }) {
  const [id, errors, form] = [randomId(), errorLine(), h("form.stack")];
  const modal = h("dialog", { "aria-labelledby": id, onclose: () => modal.remove() }, form);
  const close = () => modal.close();
  const button = h(isDangerous ? "button.danger" : "button.primary", confirm);
  const buttons = h("div.buttons.end", h("button", { type: "button", onclick: close }, "Close"), button);
  fill(form, h("h2", { id }, heading), body, errors, buttons);
  form.addEventListener(
    "submit",
    once(form, errors, async () => close(await act())),
  );
  addEventListener("hashchange", close, { once: true });
  document.body.append(modal);
  modal.showModal();
  return button;
}

/** `more` gives what else to show under a write. */
export function writeList(writes, more = () => null) {
  const row = (write) =>
    h(
      "li",
      h("div.line", h("strong", title(write.tool)), badge(write.state)),
      argumentList(write.arguments ?? {}),
      more(write),
    );
  return h("ul.writes", writes.map(row));
}
