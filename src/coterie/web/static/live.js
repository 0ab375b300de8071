// The tab's one event stream. Its own address answers with the page's changing parts, whole,
// so a reconnect needs no cursor and can neither lose nor repeat anything.

import { patch } from "./morph.js";

const RETRY_MS = 1000;
const HIDDEN_POLL_MS = 20_000;

let source;
let timer;

function connect() {
  disconnect();
  source = new EventSource(location.pathname + location.search);
  source.onmessage = ({ data }) => {
    document.getElementById("offline").hidden = true;
    patch(JSON.parse(data));
    document.dispatchEvent(new Event("patched"));
    // Browsers allow six connections to a host, so a tab out of sight only looks in now and then.
    if (document.hidden) reconnectIn(HIDDEN_POLL_MS);
  };
  source.addEventListener("again", connect);
  source.onerror = async () => {
    const refused = source.readyState === EventSource.CLOSED;
    document.getElementById("offline").hidden = false;
    reconnectIn(document.hidden ? HIDDEN_POLL_MS : RETRY_MS);
    if (!refused) return;
    const answer = await fetch(location.href).catch(() => null);
    if ([401, 404].includes(answer?.status)) location.reload();
  };
}

function disconnect() {
  clearTimeout(timer);
  source?.close();
}

function reconnectIn(delay) {
  disconnect();
  timer = setTimeout(connect, delay);
}

export function goLive() {
  document.addEventListener("visibilitychange", () => (document.hidden ? reconnectIn(HIDDEN_POLL_MS) : connect()));
  addEventListener("pagehide", disconnect);
  addEventListener("pageshow", ({ persisted }) => persisted && connect());
  connect();
}
