// The message box: Enter to send, a draft that outlives a reload, attachments, @ and / completion.

import { freshKey } from "./forms.js";

export function setUpComposer(form) {
  const box = form.querySelector("textarea");
  const saved = `draft:${form.getAttribute("action")}`;
  const completion = completer(form, box);
  const attachments = attacher(form, box);
  let sending = { text: "", files: [] };

  // The key stays with the text, so sending again after a lost answer posts nothing twice.
  const remember = (key = freshKey()) => {
    form.elements.key.value = key;
    sessionStorage.setItem(saved, JSON.stringify({ text: box.value, key }));
  };
  const draft = JSON.parse(sessionStorage.getItem(saved)) ?? {};
  box.value ||= draft.text ?? "";
  remember(box.value === draft.text ? draft.key : undefined);

  form.addEventListener("input", () => remember());
  box.addEventListener("keydown", (event) => {
    if (event.isComposing || completion.handles(event)) return;
    if (event.key === "Enter" && !event.shiftKey && !matchMedia("(pointer: coarse)").matches) {
      event.preventDefault();
      if (box.value.trim() || attachments.held().length) form.requestSubmit();
    }
  });
  form.addEventListener("formdata", () => (sending = { text: box.value, files: attachments.held() }));
  form.addEventListener("sent", (event) => {
    event.preventDefault();
    // What was typed or attached while the message was on its way stays.
    if (box.value.startsWith(sending.text)) box.value = box.value.slice(sending.text.length);
    attachments.drop(sending.files);
    completion.close();
    remember();
    document.querySelector(".scroller")?.scrollTo(0, 0);
  });
  if (matchMedia("(pointer: fine)").matches && !location.hash) box.focus();
}

function attacher(form, box) {
  const input = form.querySelector("[type=file]");
  const shelf = form.querySelector(".files");
  let files = [];

  function hold(next) {
    files = next;
    const transfer = new DataTransfer();
    for (const file of files) transfer.items.add(file);
    input.files = transfer.files;
    shelf.replaceChildren(...files.map(chip));
    form.dispatchEvent(new Event("input"));
  }

  const drop = (gone) => hold(files.filter((file) => !gone.includes(file)));

  function chip(file) {
    const button = form.querySelector("template").content.firstElementChild.cloneNode(true);
    button.querySelector("span").textContent = file.name;
    button.ariaLabel = `Remove ${file.name}`;
    button.addEventListener("click", () => {
      drop([file]);
      box.focus();
    });
    return button;
  }

  function take(event, source) {
    form.classList.remove("dropping");
    if (!source.files.length) return;
    event.preventDefault();
    hold([...files, ...source.files]);
  }

  form.querySelector("[data-attach]").addEventListener("click", () => input.click());
  input.addEventListener("change", () => hold([...files, ...input.files]));
  box.addEventListener("paste", (event) => take(event, event.clipboardData));
  form.addEventListener("drop", (event) => take(event, event.dataTransfer));
  form.addEventListener("dragleave", () => form.classList.remove("dropping"));
  form.addEventListener("dragover", (event) => {
    event.preventDefault();
    form.classList.add("dropping");
  });
  return { held: () => files, drop };
}

function completer(form, box) {
  const list = form.querySelector("[role=listbox]");
  const options = [...list.children];
  let shown = [];
  let chosen = 0;
  let typed = "";

  function show(next, index = 0) {
    [shown, chosen] = [next, index];
    for (const option of options) {
      option.hidden = !shown.includes(option);
      option.ariaSelected = option === shown[chosen];
    }
    list.hidden = !shown.length;
    if (list.hidden) return box.removeAttribute("aria-activedescendant");
    box.setAttribute("aria-activedescendant", shown[chosen].id);
    shown[chosen].scrollIntoView({ block: "nearest" });
  }

  function accept(option) {
    const caret = box.selectionStart;
    box.setRangeText(`${option.dataset.text} `, caret - typed.length, caret, "end");
    box.dispatchEvent(new Event("input", { bubbles: true }));
  }

  box.addEventListener("input", () => {
    typed = box.value.slice(0, box.selectionStart).match(/^\/.*$|(?<=^|\s)@\S*$/)?.[0] ?? "";
    const start = typed.toLowerCase();
    const texts = options.map((option) => option.dataset.text.toLowerCase());
    // Once a command is typed out, Enter sends it.
    const complete = start.startsWith("/") && texts.includes(start.trim()) && start !== "/agent ";
    show(start && !complete ? options.filter((_, at) => texts[at].startsWith(start)) : []);
  });
  box.addEventListener("blur", () => show([]));
  list.addEventListener("mousedown", (event) => {
    event.preventDefault();
    const option = event.target.closest("[role=option]");
    if (option) accept(option);
  });

  function handles(event) {
    const step = { ArrowDown: 1, ArrowUp: shown.length - 1 }[event.key];
    if (!shown.length) return false;
    if (step !== undefined) show(shown, (chosen + step) % shown.length);
    else if (event.key === "Enter" || event.key === "Tab") accept(shown[chosen]);
    else if (event.key === "Escape") show([]);
    else return false;
    event.preventDefault();
    return true;
  }
  return { handles, close: () => show([]) };
}
