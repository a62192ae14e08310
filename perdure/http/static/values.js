// JSON data as labelled fields and lists.

import { parseJson } from "./api.js";
import { h } from "./dom.js";
import { revealed, time, title } from "./format.js";

const MOMENT = /^\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)$/;

const isNested = (data) => data !== null && typeof data === "object" && !JSON.isRawJSON?.(data);
const isEmpty = (data) => data === null || data === "" || (isNested(data) && !Object.keys(data).length);

/** A list of terms from pairs of a label and its content. Pairs without content are left out. */
export function facts(pairs) {
  return h(
    "dl.facts",
    pairs.map(([label, content]) => content && h("div", h("dt", label), h("dd", content))),
  );
}

/** For reading: empty fields are left out, and a field named `text` or `title` stands first with no label. */
export function readable(data) {
  if (typeof data === "boolean") return data ? "Yes" : "No";
  if (typeof data === "string" && MOMENT.test(data) && Date.parse(data)) return time(data);
  if (!isNested(data)) return isEmpty(data) ? null : plain(data);
  if (Array.isArray(data))
    return h(
      "ul.items",
      data.map((item) => h("li", readable(item))),
    );
  const first = ["text", "title"].find((name) => typeof data[name] === "string");
  const fields = Object.entries(data).filter(([name, value]) => !isEmpty(value) && name !== first);
  return [
    first && h(first === "title" ? "p.text.strong" : "p.text", data[first]),
    facts(fields.map(([name, value]) => [title(name), readable(value)])),
  ];
}

/** For deciding: nothing is left out or reworded. */
export function exact(data) {
  if (isEmpty(data)) return h("span.muted", JSON.stringify(data));
  if (!isNested(data)) return plain(data, revealed);
  if (Array.isArray(data))
    return h(
      "ul.items",
      data.map((item) => h("li", exact(item))),
    );
  return facts(Object.entries(data).map(([name, value]) => [revealed(name) || '""', exact(value)]));
}

export function argumentList(values) {
  return facts(Object.entries(values).map(([name, value]) => [title(revealed(name)) || '""', exact(value)]));
}

function plain(data, show = String) {
  return h("span.text", show(typeof data === "string" ? data : JSON.stringify(data)));
}

export function parsedOrText(text) {
  try {
    return parseJson(text) ?? text;
  } catch {
    return text;
  }
}

/** One line that stands for the data: its longest text. */
export function summary(data) {
  if (!isNested(data)) return typeof data === "string" ? data : "";
  return Object.values(data)
    .map(summary)
    .reduce((a, b) => (b.length > a.length ? b : a), "");
}
