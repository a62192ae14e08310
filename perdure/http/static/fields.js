// Form controls for values that a JSON schema describes.

import { parseJson } from "./api.js";
import { h, randomId } from "./dom.js";
import { revealed, title } from "./format.js";

export function resolve(schema, root) {
  const name = schema?.$ref?.replace("#/$defs/", "");
  return { ...root.$defs?.[name], ...schema };
}

export function labelled(label, control, hint) {
  control.id = randomId();
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  const help = hint && h("small", { id: `${control.id}-hint` }, hint);
  return h("div.field", h("label", { for: control.id }, label), control, help);
}

/** Gives `{element, control, isChanged, read}`. `read` throws an Error that says what is wrong with the text. */
export function field(name, given, root, initial) {
  const schema = resolve(given, root);
  const variants = (schema.anyOf ?? [schema]).map((variant) => resolve(variant, root));
  const types = new Set(variants.flatMap((variant) => variant.type ?? "any"));
  const isNullable = types.delete("null");
  const only = (...names) => types.size > 0 && [...types].every((type) => names.includes(type));
  const listed = variants.filter((variant) => variant.type !== "null").map((variant) => variant.enum);
  const choices = only("boolean") ? [true, false] : listed.length && listed.every(Boolean) && listed.flat();
  const label = title(name);
  if (initial === undefined) initial = schema.default;

  let kind;
  if (choices) kind = choice(isNullable ? [null, ...choices] : choices, initial);
  else if (only("integer", "number")) kind = number(label, initial);
  else if (only("string", "integer", "number"))
    kind = text(initial, types.size === 1 && !variants[0].pattern);
  else kind = json(label, initial);

  const { control, parse } = kind;
  const first = control.value;
  const hidden = revealed(first) !== first && `It was given with hidden characters: ${revealed(first)}`;
  return {
    control,
    element: labelled(label, control, hidden || given?.description || kind.hint),
    isChanged: () => control.value !== first,
    read: () => (isNullable && !control.value.trim() ? null : parse(control.value)),
  };
}

const asText = (value) => (value == null ? "" : typeof value === "string" ? value : JSON.stringify(value));

function choice(values, initial) {
  const name = (value) => (typeof value === "boolean" ? (value ? "Yes" : "No") : asText(value) || "None");
  const options = values.map((value, index) =>
    h("option", { value: index, selected: value === initial }, name(value)),
  );
  return { control: h("select", options), parse: (index) => values[index] };
}

function number(label, initial) {
  function parse(typed) {
    const [, sign, whole, fraction = ""] = typed.trim().match(/^\+?(-?)(?=\.?\d)0*(\d*)(\.\d+)?$/) ?? [];
    if (sign === undefined)
      throw new Error(`${label} must be a number such as 1250.5, with no commas or units.`);
    return parseJson(`${sign}${whole || 0}${fraction}`);
  }
  return { control: h("input", { value: asText(initial), autocomplete: "off" }), parse };
}

function text(initial, isFreeText) {
  const value = asText(initial);
  const isLong = value.length > 40 || /[\r\n]/.test(value);
  const control = isLong ? h("textarea", { rows: 4 }, value) : h("input", { value, autocomplete: "off" });
  return { control, parse: (typed) => (isFreeText ? typed : typed.trim()) };
}

function json(label, initial) {
  function parse(typed) {
    try {
      return parseJson(typed);
    } catch (error) {
      throw new Error(`${label} must be JSON. ${error.message}`);
    }
  }
  const value = initial === undefined ? "" : JSON.stringify(initial, null, 2);
  return { control: h("textarea.code", { rows: 3, spellcheck: "false" }, value), parse, hint: "As JSON." };
}
