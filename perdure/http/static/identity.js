// Who the page acts as: the holder of a token, whoever a proxy vouches for, or without authentication any name.

import { h } from "./dom.js";
import { labelled } from "./fields.js";
import { forgetAll, store, stored } from "./storage.js";
import { dialog, errorLine, once } from "./widgets.js";

export function signIn(error, restart) {
  const input = h("input", { type: "password", required: true, autocomplete: "off" });
  const [form, errors] = [h("form.card.stack.sign-in"), errorLine()];
  if (stored("token")) errors.append(error.message);
  store("token", null);

  function submit() {
    const token = input.value.trim().replace(/^Bearer\s+/i, "");
    if (!/^[!-~]+$/.test(token)) throw new Error("That is not a token: it has spaces or unusual characters.");
    store("token", token);
    restart();
  }

  form.addEventListener("submit", once(form, errors, submit));
  const hint = "It stays in this tab, and is sent only to this server.";
  form.append(
    h("h1", "Sign in"),
    labelled("Access token", input, hint),
    errors,
    h("button.primary", "Continue"),
  );
  return form;
}

export function actAs(suggestion, destination = location.hash) {
  const input = h("input", { value: suggestion, required: true, maxlength: 100, autocomplete: "off" });
  const why =
    "This server has no authentication, so it believes any name. Nobody may give staff approval to their own run.";

  function act() {
    const name = input.value.trim();
    if (!/^[ -~\xa1-\xff]+$/.test(name))
      throw new Error("The name travels in a header, so use Latin letters.");
    store("user", name);
    history.replaceState(null, "", destination);
    location.reload();
  }

  dialog({
    heading: "Act as someone else",
    body: [h("p.muted", why), labelled("Name", input)],
    confirm: "Switch",
    act,
  });
  input.select();
}

export function identity(caller) {
  const roles = caller.operator ? "operator" : caller.roles.join(", ");
  const name = [
    h("span.avatar", { "aria-hidden": "true" }, [...caller.user][0]),
    h("span.name", caller.user),
  ];
  if (!caller.authenticated) {
    return h(
      "button.quiet.person",
      { title: "Act as someone else", onclick: () => actAs(caller.user) },
      name,
      h("small", "Switch"),
    );
  }
  const signOut = () => {
    forgetAll();
    location.replace(location.pathname);
  };
  return [
    h("span.person", name, h("small", roles)),
    stored("token") && h("button.quiet", { onclick: signOut }, "Sign out"),
  ];
}
