// Calling the HTTP API. Paths are relative, so the page works under any prefix.

import { stored } from "./storage.js";

const READ_TIMEOUT = 30_000;
const WRITE_TIMEOUT = 120_000;
const RETRY_SECONDS = 3;

/** Reports "trouble" with an ApiError, "ok" once a request has succeeded, and "unauthorized". */
export const connection = new EventTarget();
export const report = (type, detail) => connection.dispatchEvent(new CustomEvent(type, { detail }));

export class ApiError extends Error {
  /** The status is 0 if no answer came. */
  constructor(message, status = 0, retryAfter = 0) {
    super(message);
    this.status = status;
    this.retryAfter = retryAfter || RETRY_SECONDS;
    this.isTemporary = status === 0 || status === 429 || status >= 500;
  }
}

/** A template tag that escapes each value as one segment of a path. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

export function query(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/** Keeps the digits of a number that JavaScript would round, such as a long id. */
export function parseJson(text) {
  return JSON.parse(text, (_, value, context) =>
    typeof value === "number" && context && Math.abs(value) > Number.MAX_SAFE_INTEGER
      ? JSON.rawJSON(context.source)
      : value,
  );
}

export async function request(url, { headers, ...options }) {
  const [token, user] = [stored("token"), stored("user")];
  headers = {
    ...headers,
    ...(token && { Authorization: `Bearer ${token}` }),
    ...(user && { "Perdure-User": user }),
  };
  const response = await fetch(url, { ...options, headers, cache: "no-store", redirect: "manual" }).catch(
    noAnswer,
  );
  if (response.type === "opaqueredirect")
    throw new ApiError("Your sign-in has expired. Reload the page.", 403);
  if (response.ok) {
    report("ok");
    return response;
  }
  const { detail } = await response.json().catch(() => ({}));
  const message =
    typeof detail === "string" ? detail : `The server answered with the status ${response.status}.`;
  const error = new ApiError(message, response.status, Number(response.headers.get("Retry-After")));
  if (error.status === 401) report("unauthorized", error);
  throw error;
}

export function noAnswer() {
  throw new ApiError("The server does not answer.");
}

const body = async (response) => parseJson(await response.text().catch(noAnswer));

export async function get(url) {
  return body(await request(url, { signal: AbortSignal.timeout(READ_TIMEOUT) }));
}

export async function post(url, data = {}, key = null) {
  const headers = { "Content-Type": "application/json", ...(key && { "Idempotency-Key": key }) };
  const signal = AbortSignal.timeout(WRITE_TIMEOUT);
  return body(await request(url, { method: "POST", headers, body: JSON.stringify(data), signal }));
}
