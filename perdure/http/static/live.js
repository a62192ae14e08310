// Keeping a view up to date, by polling or by following a run's events. Both rest while the tab is hidden.

import { ApiError, noAnswer, parseJson, path, report, request } from "./api.js";

const SILENCE = 45_000; // the server pings every 15 seconds

/**
 * Calls `load` now, every `seconds`, and after a temporary error, until `signal` aborts. Calls never overlap.
 * Gives a function that asks for one more. `failed` gets any error that leaves the view with nothing to show.
 */
export function poll(signal, seconds, load, failed) {
  let timer, isLoading, isStale, hasLoaded;

  async function refresh() {
    isStale = true;
    if (isLoading || signal.aborted) return;
    clearTimeout(timer);
    [isLoading, isStale] = [true, false];
    let delay = seconds;
    try {
      await load();
      hasLoaded = true;
    } catch (error) {
      if (signal.aborted) return;
      if (hasLoaded && error.isTemporary) report("trouble", error);
      else failed(error, refresh);
      [delay, isStale] = [error.isTemporary && error.retryAfter, false];
    } finally {
      isLoading = false;
    }
    if (isStale) refresh();
    else if (delay) timer = setTimeout(() => document.hidden || refresh(), delay * 1000);
  }

  document.addEventListener("visibilitychange", () => document.hidden || refresh(), { signal });
  refresh();
  return refresh;
}

/** Passes each event whose number is above `after`, and each status, to `receive(kind, data)` until the run ends. */
export async function follow(signal, run, after, receive) {
  let last = String(after);
  while (!signal.aborted && last !== "end") {
    let delay = 1;
    try {
      // A browser has six connections to a server for all its tabs, so a hidden one holds none.
      if (!document.hidden) {
        for await (const { id, event, data } of events(signal, run, last)) {
          last = id ?? last;
          receive(event, parseJson(data));
        }
      }
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      if (signal.aborted || !error.isTemporary) return;
      if (!document.hidden) report("trouble", error);
      delay = error.retryAfter;
    }
    if (last !== "end") await new Promise((resolve) => setTimeout(resolve, delay * 1000));
  }
}

/** `EventSource` cannot send a token, so this reads the stream itself. */
async function* events(signal, run, after) {
  const stream = new AbortController();
  const close = () => stream.abort();
  document.addEventListener("visibilitychange", close, { signal: stream.signal });
  let watchdog = setTimeout(close, SILENCE);
  try {
    const options = { headers: { "Last-Event-ID": after }, signal: AbortSignal.any([signal, stream.signal]) };
    const response = await request(path`runs/${run}/events`, options);
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let chunk; !(chunk = await reader.read().catch(noAnswer)).done;) {
      clearTimeout(watchdog);
      watchdog = setTimeout(close, SILENCE);
      const blocks = (rest + chunk.value).split(/\r?\n\r?\n/);
      rest = blocks.pop();
      for (const block of blocks) {
        const fields = Object.fromEntries(
          [...block.matchAll(/^(\w+): (.*)$/gm)].map((line) => line.slice(1)),
        );
        if (fields.data) yield fields;
      }
    }
  } finally {
    clearTimeout(watchdog);
    close();
  }
}
