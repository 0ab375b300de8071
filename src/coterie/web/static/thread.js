// Paging back through a thread, and telling the server how far it has been read.

import { request } from "./forms.js";
import { parse } from "./morph.js";

export function setUpThread(log) {
  let reported = Number(log.dataset.read);

  async function markRead() {
    const seq = Number(log.dataset.latest);
    if (document.hidden || !(seq > reported)) return;
    const before = reported;
    reported = seq;
    const url = `/ui/threads/${log.dataset.thread}/read`;
    // Kept alive, or leaving the page at once would cancel it.
    await request("POST", url, { seq }, { keepalive: true }).catch(() => (reported = before));
  }

  log.addEventListener("click", async (event) => {
    const link = event.target.closest("#earlier a");
    if (!link) return;
    event.preventDefault();
    const answer = await fetch(link.href).catch(() => null);
    if (!answer?.ok || !link.isConnected) return;
    const earlier = [...parse(await answer.text()).getElementById("messages").children];
    link.parentElement.replaceWith(...earlier);
    earlier.at(-1).tabIndex = -1;
    earlier.at(-1).focus({ preventScroll: true });
  });
  document.addEventListener("patched", markRead);
  markRead();
}
