// Keyboard shortcuts. A link names its own in `data-key`, pressed after G.

export function setUpKeys() {
  let leader = false;
  document.addEventListener("keydown", (event) => {
    const typing = event.target.closest("input, textarea, select, dialog");
    const modified = event.ctrlKey || event.metaKey;
    const afterLeader = leader;
    leader = false;
    let target;
    if (modified && event.key === "k") target = "[data-key='/']";
    else if (event.defaultPrevented || event.isComposing) return;
    else if (modified && event.key === "Enter") event.target.form?.requestSubmit();
    else if (event.key === "Escape" && event.target.closest(".composer")) document.querySelector("main").focus();
    else if (typing || modified || event.altKey) return;
    else if (afterLeader) target = `[data-key='g ${CSS.escape(event.key)}']`;
    else if (event.key === "g") leader = true;
    else target = `[data-key='${CSS.escape(event.key)}']`;
    const element = target && document.querySelector(target);
    if (!element) return;
    event.preventDefault();
    if (element.matches("textarea")) element.focus();
    else element.click();
  });
}
